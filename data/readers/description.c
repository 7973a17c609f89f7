// Follows a description to its images, and finds their labels where darknet and YOLOv5 look for them.
#include "data/readers/description.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

typedef struct {
    Names bases; // where relative paths start
    Spellings spellings;
} Places;

static bool add_folder(Reading *reading, const char *folder, Split split, int *overlap, Error *error) {
    Names files = {0};
    bool ok = folder_list(folder, &files, error);
    for (int i = 0; ok && i < files.count; i++)
        if (image_is_named(files.items[i]) || image_awaits_conversion(files.items[i]))
            entry_set_split(reading_entry(reading, files.items[i]), split, overlap);
    names_free(&files);
    return ok;
}

static bool add_list(Reading *reading, const char *path, Places *places, Split split, int *overlap, Error *error) {
    char *text = file_read_text(path, LIST_LIMIT, error), *rest = text, *line;
    if (!text)
        return false;
    Names bases = {0};
    names_take(&bases, path_folder(path));
    for (int i = 0; i < places->bases.count; i++)
        names_take(&bases, text_copy(places->bases.items[i]));
    for (int number = 1; (line = text_next_line(&rest)); number++) {
        line = path_tidy(line);
        if (!*line || path_is_no_image(line))
            continue;
        char *image = spellings_locate(&places->spellings, &bases, line);
        if (image)
            entry_set_split(reading_entry(reading, image), split, overlap);
        else if (*line != '#')
            problem_add(reading->problems, FAULT_IMAGE_MISSING, path, number, "%s does not exist", line);
        reading->missing[split] += !image && *line != '#';
        free(image);
    }
    names_free(&bases);
    free(text);
    return true;
}

// Roboflow writes ../train/images for its own train/images, and another export may lie one folder up.
static char *locate_source(Places *places, const char *named) {
    char *own =
        places->bases.count && text_starts_with(named, "../") ? path_join(places->bases.items[0], named + 3) : NULL;
    if (own && folder_exists(own) && split_of_folders(named + 3) != SPLIT_NONE)
        return own;
    free(own);
    return spellings_locate(&places->spellings, &places->bases, named);
}

static Split split_of_parent(const char *path) {
    char *parent = path_folder(path), *name = text_format("%s/", path_name(parent));
    Split split = split_of_folders(name);
    free(parent);
    free(name);
    return split;
}

static bool add_source(Reading *reading, const char *path, Places *places, const char *named, Split split,
                       Error *error) {
    char *source = locate_source(places, named);
    // Dropping leading folders must not turn an absent test/images into the images/ of every split.
    if (source && split != SPLIT_TRAIN && strcasecmp(path_name(source), "images") == 0 &&
        split_of_parent(named) == split && split_of_parent(source) != split) {
        free(source);
        source = NULL;
    }
    if (!source && split != SPLIT_TEST)
        return FAIL(error, "%s: %s does not exist; give its path from this file's folder", path, named);
    if (!source) { // exports name a test split whether or not there is one
        problem_add(reading->problems, WARNING_SPLIT_ABSENT, path, 0, "%s does not exist", named);
        return true;
    }
    int overlap = 0, entries = reading->entry_count, faults = reading->problems->fault_count;
    bool ok = folder_exists(source) ? add_folder(reading, source, split, &overlap, error)
                                    : add_list(reading, source, places, split, &overlap, error);
    reading_report_overlap(reading, source, overlap);
    if (ok && !overlap && entries == reading->entry_count && faults == reading->problems->fault_count)
        reading_report_empty(reading, source, split);
    free(source);
    return ok;
}

// The image's path with another extension, and with its last folder of images renamed to `folder` if that is given.
static char *label_path(const char *image, const char *folder, const char *extension) {
    const char *start = NULL, *end = NULL, *dot = strrchr(path_name(image), '.');
    for (const char *part = image, *slash; folder && (slash = strchr(part, '/')); part = slash + 1)
        if (strncasecmp(part, "images/", 7) == 0 || strncasecmp(part, "JPEGImages/", 11) == 0) {
            start = part;
            end = slash;
        }
    dot = dot ? dot : strchr(image, 0);
    if (!start)
        return text_format("%.*s%s", (int)(dot - image), image, extension);
    return text_format("%.*s%s%.*s%s", (int)(start - image), image, folder, (int)(dot - end), end, extension);
}

static void find_label(const Reading *reading, Spellings *known, Entry *entry) {
    static const struct {
        const char *folder, *extension;
        LabelFormat format;
    } places[] = {{"labels", ".txt", FORMAT_YOLO},
                  {NULL, ".txt", FORMAT_YOLO},
                  {NULL, ".xml", FORMAT_VOC},
                  {"Annotations", ".xml", FORMAT_VOC}};
    // The folder of images may be the current one, or above it.
    char *absolute = path_absolute(reading->current, entry->image);
    const char *spellings[] = {entry->image, absolute};
    for (int i = 0; i < 2 * COUNT_OF(places) && !entry->label_file; i++) {
        int place = i % COUNT_OF(places);
        char *path = label_path(spellings[i / COUNT_OF(places)], places[place].folder, places[place].extension);
        entry->label_file = spellings_find(known, path);
        entry->format = entry->label_file ? places[place].format : FORMAT_NONE;
        free(path);
    }
    free(absolute);
}

// Reports the labels directly in a folder that no entry took: their image is gone, or is in no list.
static void report_strays_among(Reading *reading, const Table *taken, const Names *files, const char *folder) {
    for (int i = 0; i < files->count; i++) {
        const char *path = files->items[i];
        char *absolute = path_absolute(reading->current, path);
        if (table_find(taken, absolute) < 0 && !strchr(path_below(folder, path), '/') && text_ends_with(path, ".txt") &&
            starts_like_yolo(path))
            problem_add(reading->problems, WARNING_NO_IMAGE, path, 0, "no image of the splits has its name");
        free(absolute);
    }
}

static void report_strays(Reading *reading, const Table *taken) {
    Table folders = {0};
    for (int i = 0; i < reading->entry_count; i++) {
        const Entry *entry = &reading->entries[i];
        char *folder = entry->label_file ? path_folder(entry->label_file) : NULL;
        Names files = {0};
        Error ignored;
        if (folder && table_add(&folders, folder, i) == i && folder_list(folder, &files, &ignored))
            report_strays_among(reading, taken, &files, folder);
        names_free(&files);
        free(folder);
    }
    table_free(&folders);
}

static void find_labels(Reading *reading, Spellings *spellings) {
    Table taken = {0};
    for (int i = 0; i < reading->entry_count; i++) {
        Entry *entry = &reading->entries[i];
        find_label(reading, spellings, entry);
        char *label = entry->label_file ? path_absolute(reading->current, entry->label_file) : NULL;
        int first = label ? table_add(&taken, label, i) : i;
        free(label);
        if (first != i)
            problem_add(reading->problems, FAULT_PAIRING, entry->label_file, 0, "could be for %s or for %s",
                        reading->entries[first].image, entry->image);
    }
    report_strays(reading, &taken);
    table_free(&taken);
}

static bool add_classes(Reading *reading, const char *path, Description *description, Places *places, Error *error) {
    const char *named = description->class_file;
    char *source = named ? spellings_locate(&places->spellings, &places->bases, named) : text_copy(path);
    if (!source)
        return FAIL(error, "%s: names is '%s', which is neither a file nor a list; correct it", path, named);
    bool ok = !named || class_list_read(source, &description->classes, error);
    int count = description->classes.count;
    if (ok && count && description->class_count && count != description->class_count)
        ok = FAIL(error, "%s: declares %g classes, but %s names %d; make them agree", path, description->class_count,
                  named ? source : "it", count);
    if (ok)
        classes_offer(reading, source, &description->classes);
    free(source);
    return ok;
}

void description_tell_keypoints(const Description *description, const char *folder, Reading *reading) {
    char *outer = path_absolute(reading->current, folder);
    for (int i = 0; description->keypoint_numbers != KEYPOINTS_UNKNOWN && i < reading->entry_count; i++) {
        char *image = path_absolute(reading->current, reading->entries[i].image);
        if (path_lies_within(outer, image))
            reading->entries[i].keypoint_numbers = description->keypoint_numbers;
        free(image);
    }
    free(outer);
}

bool description_follow(Reading *reading, const char *path, Description *description, bool confined, Error *error) {
    Names homes = {0};
    Places places = {0};
    names_take(&homes, path_folder(path));
    if (!confined) { // darknet's paths start from where it runs, usually one folder up
        names_take(&homes, text_copy("."));
        names_take(&homes, path_join(homes.items[0], ".."));
    }
    char *base = description->base && strcmp(description->base, ".") != 0
                     ? spellings_locate(&places.spellings, &homes, description->base)
                     : NULL;
    if (base)
        names_take(&places.bases, base);
    for (int i = 0; i < homes.count; i++)
        names_take(&places.bases, text_copy(homes.items[i]));
    bool ok = add_classes(reading, path, description, &places, error);
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
        for (int i = 0; ok && i < description->sources[split].count; i++)
            ok = add_source(reading, path, &places, description->sources[split].items[i], split, error);
    if (ok)
        find_labels(reading, &places.spellings);
    description_tell_keypoints(description, "/", reading);
    names_free(&homes);
    names_free(&places.bases);
    spellings_free(&places.spellings);
    return ok;
}
