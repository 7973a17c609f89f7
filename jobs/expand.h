// Enlarges a training split with altered copies of its images, as files.
#pragma once
#include "data/augment.h"

typedef enum { CHANGE_GEOMETRIC, CHANGE_COLOUR, CHANGE_MIXED, CHANGE_KINDS } Change;

typedef struct {
    int count; // of training images afterwards, with the originals
    Augmentation augmentation;
    uint64_t seed;
    const char *sheet; // as for tags_read
    int threads;       // 0 for all cores
} Expansion;

// The data set must have a training split. `made` gets the number of new images of each kind.
bool expand_dataset(const Dataset *dataset, const char *folder, const Expansion *expansion, int made[CHANGE_KINDS],
                    Error *error);
