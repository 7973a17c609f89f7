#pragma once
#include "nn/model.h"

// model_build, for the cfg that the model file at `path` holds. Errors name that file.
Model *model_from_text(const char *text, const char *path, int class_count, char *const *class_names, Error *error);
