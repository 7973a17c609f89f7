// What is known of images besides their boxes, such as the season. docs/data.md says where tags come from.
#pragma once
#include "data/dataset.h"

enum { UNTAGGED = -1 };

typedef struct {
    char *name;
    char **values; // in the order in which a table shows them
    int value_count;
    int *of_sample; // a value's index, or UNTAGGED. NULL for the tag of objects, `occluded`: see tag_of_label
    char *fault;    // why a CSV file's column cannot be used; only tags_read_sheets returns such tags
} Tag;

// Zeroed, it is empty. It must be freed also after a failure.
typedef struct {
    Tag *items;
    int count;
} Tags;

// Adds the tags that `names` ask for; each may be several, with commas. `sheet` is a CSV file, or NULL for those in
// the data set.
bool tags_read(const Dataset *dataset, const char *sheet, const char *const *names, int count, Tags *tags,
               Error *error);

// Adds those of season, light and folder that tell some images from others.
bool tags_read_usual(const Dataset *dataset, const char *sheet, Tags *tags, Error *error);

// Adds every column of the CSV files.
bool tags_read_sheets(const Dataset *dataset, const char *sheet, Tags *tags, Error *error);

void tags_free(Tags *tags);

const char *tag_value_name(const Tag *tag, int value); // also of UNTAGGED

// The value's index, under the tag of objects.
static inline int tag_of_label(const Label *label) {
    return !label->occluded;
}
