// The augmented training images on which channels are scored and statistics are estimated.
#pragma once
#include "data/loader.h"
#include "nn/model.h"

enum { MEASURED_IMAGES = 256 };

// A loader for batches_visit. `class_map` may be NULL.
Loader *batches_open(const Subset *samples, const Model *model, int batch, uint64_t seed, const int *class_map);

typedef bool (*BatchVisit)(void *context, const Batch *batch, int number, Error *error);

// Visits the first `count` batches, through as many epochs as that takes, and shows `title` meanwhile.
bool batches_visit(Loader *loader, int count, const char *title, BatchVisit visit, void *context, Error *error);
