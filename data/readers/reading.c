#include "data/readers/reading.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/split.h"

#include <math.h>
#include <string.h>

Entry *reading_entry(Reading *reading, const char *image) {
    char *absolute = path_absolute(reading->current, image);
    int index = table_add(&reading->images, absolute, reading->entry_count);
    free(absolute);
    if (index == reading->entry_count)
        APPEND(reading->entries, reading->entry_count, (Entry){.image = text_copy(image), .split = SPLIT_NONE});
    return &reading->entries[index];
}

void entry_set_split(Entry *entry, Split split, int *overlap) {
    if (entry->split == SPLIT_NONE)
        entry->split = split;
    *overlap += entry->split != split;
}

void reading_report_overlap(Reading *reading, const char *source, int overlap) {
    if (overlap)
        problem_add(reading->problems, WARNING_SPLITS_OVERLAP, source, 0, "an earlier split has %d of its images",
                    overlap);
}

void reading_report_empty(Reading *reading, const char *source, Split split) {
    problem_add(reading->problems, WARNING_SPLIT_ABSENT, source, 0, "gives the %s split no images", split_name(split));
}

// CVAT names a video's frames without their extension.
static char *locate_image(Spellings *spellings, const Names *bases, const char *name) {
    static const char *const endings[] = {"", ".png", ".jpg"};
    char *image = NULL;
    for (int i = 0; !image && i < COUNT_OF(endings); i++) {
        char *whole = text_format("%s%s", name, endings[i]);
        image = spellings_locate(spellings, bases, whole);
        free(whole);
    }
    return image;
}

Entry *reading_claim(Reading *reading, Spellings *spellings, const char *path, int line, const char *subset,
                     const char *name, LabelFormat format) {
    char *folder = path_folder(path), *images = path_join(folder, "images");
    char *bases[] = {*subset ? path_join(images, subset) : text_copy(folder), images, folder};
    char *image = locate_image(spellings, &(Names){bases, COUNT_OF(bases)}, name);
    char *absolute = image ? path_absolute(reading->current, image) : NULL;
    int index = absolute ? table_find(&reading->images, absolute) : -1;
    Entry *entry = index < 0 ? NULL : &reading->entries[index];
    free(absolute);
    for (int i = 0; i < COUNT_OF(bases); i++)
        free(bases[i]);
    free(image);
    if (!entry) {
        problem_add(reading->problems, FAULT_IMAGE_MISSING, path, line, "%s is not in or near its folder", name);
    } else if (entry->label_file) {
        entry->refused |= entry->format == format;
        problem_add(reading->problems, entry->format == format ? FAULT_PAIRING : WARNING_TWO_FORMATS, entry->image, 0,
                    "has %s and %s", entry->label_file, path);
    } else {
        entry->label_file = text_copy(path);
        entry->format = format;
        return entry;
    }
    return NULL;
}

bool marks_check_count(const char *path, size_t marks, Error *error) {
    return marks <= MOST_MARKS ||
           FAIL(error, "%s: is over the limit of %d boxes an image; cut the image into tiles", path, MOST_MARKS);
}

bool entry_add_mark(Entry *entry, Mark mark, Error *error) {
    if (!marks_check_count(entry->label_file, (size_t)entry->mark_count + 1, error)) {
        free(mark.name);
        return false;
    }
    APPEND(entry->marks, entry->mark_count, mark);
    return true;
}

void entry_free(Entry *entry) {
    for (int i = 0; i < entry->mark_count; i++)
        free(entry->marks[i].name);
    free(entry->marks);
    free(entry->image);
    free(entry->label_file);
}

bool read_coordinate(char *text, double *number) {
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    bool ok = text_to_number(text, number) && fabs(*number) < 1e9;
    if (comma)
        *comma = ',';
    return ok;
}

bool read_flag(const char *text) {
    double number;
    return text_to_number(text, &number) ? number != 0 : !strcasecmp(text, "true") || !strcasecmp(text, "yes");
}

Box box_of_centre(double x, double y, double width, double height) {
    return (Box){(float)(x - width / 2), (float)(y - height / 2), (float)(x + width / 2), (float)(y + height / 2)};
}

Box box_around_turned(Box box, double radians) {
    if (radians == 0)
        return box;
    double width = box.right - box.left, height = box.bottom - box.top;
    double along = fabs(cos(radians)), across = fabs(sin(radians));
    return box_of_centre(box.left + width / 2, box.top + height / 2, width * along + height * across,
                         width * across + height * along);
}

void reading_free(Reading *reading) {
    for (int i = 0; i < reading->entry_count; i++)
        entry_free(&reading->entries[i]);
    free(reading->entries);
    table_free(&reading->images);
    names_free(&reading->classes);
    names_free(&reading->favoured);
    free(reading->class_source);
    free(reading->current);
}
