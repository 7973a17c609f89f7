// Deals images out to splits in given shares, in whole groups, and evenly over tags and classes.
#pragma once
#include "data/groups.h"

typedef struct {
    double shares[SPLIT_NONE]; // in any unit; a split with none gets no image
    Grouping grouping;
    const Tags *even; // or NULL
    uint64_t seed;
} Deal;

typedef struct {
    int originals, groups;  // that were dealt out
    int images[SPLIT_NONE]; // of those originals, in each split
} Dealt;

// Sets the split of each image in `pool`, a subset of `dataset`. Each split that has a share gets at least one group.
// Augmented copies are not dealt out, but follow their originals as data/copies.h says.
bool deal_out(Dataset *dataset, const Subset *pool, const Deal *deal, Dealt *dealt, Error *error);
