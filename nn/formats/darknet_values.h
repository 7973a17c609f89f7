// The bytes of a .weights file: three version numbers, a count of the images seen, then each convolution's floats.
#pragma once
#include "nn/model.h"

// How many floats the file holds. Fails if it does not start as a .weights file does.
bool darknet_count_values(const char *path, size_t *count, Error *error);

// Fills the model's first `count` values, which end where a layer does, from a file that has just as many.
bool darknet_load_values(Model *model, const char *path, size_t count, Error *error);

bool darknet_save_values(const Model *model, const char *path, Error *error);
