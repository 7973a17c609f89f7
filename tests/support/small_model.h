#pragma once
#include "nn/model.h"

// Two levels with one anchor each, and one layer of every kind that a YOLOv5 .pt file can hold.
extern const char small_cfg[];

// With the starting values of `seed`. Aborts if the cfg is wrong.
Model *model_of_text(const char *cfg, int class_count, uint64_t seed);

float *values_named(const Model *model, const char *name);
