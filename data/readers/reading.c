#include "data/readers/reading.h"

#include "base/memory.h"
#include "base/text.h"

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

bool entry_add_mark(Entry *entry, Mark mark, Error *error) {
    if (entry->mark_count == MOST_MARKS) {
        free(mark.name);
        return FAIL(error, "%s: is over the limit of %d boxes an image; cut the image into tiles", entry->label_file,
                    MOST_MARKS);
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
