// A whole cut: score the channels, choose, cut, correct the statistics and, for a speedup, check it by timing.
#pragma once
#include "prune/prune.h"
#include "prune/scores.h"

typedef struct {
    Device *device;
    Type precision;
    const Subset *training; // NULL without data
    uint64_t seed;
    ScoreKind score;
    int multiple;
    float largest_gamma; // of the channels that have gone
} Cutter;

// Training with sparsity leaves the gammas that it has switched off well under this.
#define LIVE_GAMMA 0.1f

Model *cutter_cut(Cutter *cutter, const Model *model, const Goal *goal, Error *error);

// The same. If the goal is a speedup on this device, it cuts deeper until timing against `dense` confirms it.
Model *cutter_reach(Cutter *cutter, const Model *dense, const Model *model, const Goal *goal, Error *error);
