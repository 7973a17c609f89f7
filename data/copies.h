// The altered copies that `espalier augment` writes. NAME_colour2.jpg is one if an image called NAME lies beside it.
#pragma once
#include "data/split.h"

#define COPY_GEOMETRIC "geometric"
#define COPY_COLOUR "colour"
#define COPY_MIXED "mixed"
#define COPY_KINDS COPY_GEOMETRIC "|" COPY_COLOUR "|" COPY_MIXED

// For each sample, the index of the original that it was made from, or its own. The caller frees the result.
int *copies_find_originals(const Dataset *dataset);

// Puts each copy in `pool` into training if its original is there, and else into no split.
void copies_follow_originals(Dataset *dataset, const Subset *pool);
