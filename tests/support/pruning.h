// Models, cuts and comparisons for the tests of pruning. Each fails the test rather than return NULL.
#pragma once
#include "prune/prune.h"

enum { PRUNED_SIZE = 64 }; // of the input

// Of two classes, with random values under which every channel counts: no |gamma| is under a half. Frees the cfg.
Model *random_model(Cfg *cfg);
Model *random_yolov5n(void);

// Sets every `step`-th channel, from `first`, of the parameters that match a pattern. Returns how many it set.
int set_values(Model *model, const char *pattern, int first, int step, float value);

size_t offset_of(const Model *model, const char *name); // in its values

// These rank by gamma. The last checks that exactly `count` channels went.
Model *prune_to_goal(const Model *model, const Goal *goal, int multiple);
Model *prune_ratio(const Model *model, double ratio);
Model *prune_count(const Model *model, int count);

// The largest between their heads, on one picture of noise.
float head_difference(const Model *a, const Model *b);
