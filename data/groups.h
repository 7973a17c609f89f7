// Which images must stay on one side of a split.
#pragma once
#include "data/split.h"
#include "data/tags.h"

typedef struct {
    const Tag *tag; // if set, images with one value belong together
    bool by_name;   // for the others: tiles of one photo and frames of one clip, as their names show
} Grouping;

// For each of the subset's images, the place in it of the first of its group. Identical files are always in one.
// Names that would leave fewer than `least` groups, or nearly all images in one, give runs of neighbours instead.
// The caller frees the result.
int *groups_find(const Subset *samples, const Grouping *grouping, int least);

// What the names of a group have in common. The caller frees it.
char *group_name(const char *sample_name);

// Warns of each image whose file is identical to one in another split.
void twins_report(const Dataset *dataset, Problems *problems);
