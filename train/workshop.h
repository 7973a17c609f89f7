// What the stages of a job share.
#pragma once
#include "infer/evaluate.h"
#include "prune/goal.h"

typedef struct {
    Device *device;
    Team *team; // NULL for a process alone
    Type precision;
    int threads;        // that decode images
    size_t cache_bytes; // of decoded images
    // Short epochs are not all saved: checkpoints lie this many times their own duration apart. 0 saves every epoch.
    int save_spacing;
    char *starting_path; // a file to remove once there is a checkpoint, or NULL
    Subset training, validation;
    const Model *teacher; // to distil from, or NULL; borrowed
    Goal goal;            // that sparsity steers towards
} Workshop;

static inline EvaluatorOptions workshop_evaluation(const Workshop *workshop, int size) {
    EvaluatorOptions options = evaluator_defaults(size, workshop->precision);
    options.cache_bytes = workshop->cache_bytes / 4;
    options.threads = workshop->threads;
    return options;
}
