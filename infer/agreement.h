// Photos without labels, as a data set whose labels are a model's own detections. Another model's mAP on it tells how
// well the two agree.
#pragma once
#include "data/dataset.h"
#include "nn/engine.h"

// Takes a seeded sample of at most `most` photos. A third of them are its validation split, and the rest its training
// split, unless either would have no labels: then it has no splits. `root` is the folder that holds them.
Dataset *agreement_dataset(Device *device, Type precision, const Model *model, const char *root, char *const *paths,
                           int count, int most, uint64_t seed, Error *error);
