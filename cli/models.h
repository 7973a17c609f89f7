// The MODEL|CFG argument.
#pragma once
#include "cli/options.h"
#include "nn/model.h"

// Declares --width, for model_read_cfg. The target stays 0 without it.
void width_option(Parser *parser, double *width);

// A cfg, by path or name, is built for `class_count` classes (0 means 80, or a darknet cfg's own) and given the
// starting values of seed 0. Any other file is read as a model, whose own class count must match unless `class_count`
// is 0; it takes no `width`.
Model *open_model_or_cfg(const char *path, int class_count, double width, Error *error);

// Short names for models or runs: the ends of their paths, as long as it takes to tell them apart. The caller frees
// each.
void models_name(const char *const *paths, int count, char **names);
