// Deals images out to splits in given shares, in whole groups, and evenly over tags and classes.
#pragma once
#include "data/groups.h"

typedef struct {
    double shares[SPLIT_NONE]; // in any unit; a split with none gets no image
    Grouping grouping;
    const Tags *even; // or NULL
    uint64_t seed;
} Deal;

// Sets the split of each image in `pool`, a subset of `dataset`, and counts the groups. Each split that has a share
// gets at least one.
bool deal_out(Dataset *dataset, const Subset *pool, const Deal *deal, int *group_count, Error *error);
