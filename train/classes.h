// A trained model meets data with other classes than its own. Classes are matched by name.
#pragma once
#include "data/dataset.h"
#include "nn/model.h"

// How many of the data's classes the model has.
int classes_known(const Model *model, const Dataset *dataset);

// A copy with the data's classes, in the data's order. All that was learnt stays, in the heads too, but for the classes
// that go; new ones start from `seed`. `path` is the source's, for messages.
Model *classes_adopt(const Model *source, const char *path, const Dataset *dataset, uint64_t seed, Error *error);

// Warns if training on this data will teach the model that one of its classes never appears.
void classes_warn_of_absent(const Model *model, const Dataset *dataset);
