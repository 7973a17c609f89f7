#pragma once
#include "data/split.h"
#include "nn/engine.h"

// First-order Taylor scores (see prune/scores.h) on a few hundred augmented images. Nothing is trained.
float *taylor_scores(Device *device, Type precision, const Model *model, const Subset *samples, uint64_t seed,
                     Error *error);
