#pragma once
#include "nn/model.h"

// Copies every parameter that `source` has with the same name and shape, and logs what was not loaded and why.
// Inserted gates and newly deformable convolutions start so that the model computes what `source` does.
// Fails if that is nothing worth having. `source_path` is for messages.
bool model_transfer(Model *model, const Model *source, const char *source_path, Error *error);

// Whether it belongs to a convolution that gives a level's output.
bool parameter_is_head(const Graph *graph, int parameter);
