// A model's graph, rewritten by the passes for one engine. It holds no device memory.
#pragma once
#include "nn/engine.h"
#include "nn/passes/passes.h"

typedef struct {
    Graph graph;
    Context context; // without its pointers
    Fold *folds;
    int fold_count;
    Spread **spreads; // from quantize_convs, or NULL
    int spread_count;
    size_t arena_bytes, largest_bytes; // the second is of one tensor

    // Tensors that the host writes or reads, by purpose.
    int targets, step;
    int detections, counts;
    int seeds[MOST_LEVELS], *watched, *watched_gradients;
} Plan;

// The caller frees the plan, also after a failure.
bool plan_create(Plan *plan, const Device *device, const Model *model, const EngineOptions *options, Error *error);
void plan_free(Plan *plan);
