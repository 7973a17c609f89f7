// What cuts of many depths would do to a model, before any fine-tuning.
#pragma once
#include "jobs/cutter.h"
#include "jobs/variant.h"

enum { SWEEP_STEPS = 9 };

// The model as it is, then cuts to 90%, 80% and so on of its FLOPs, as far as they can go.
typedef struct {
    Variant variants[SWEEP_STEPS];
    int count;
} Sweep;

// The result is freed even after a failure.
bool sweep_run(Cutter *cutter, const Model *model, const Subset *validation, Sweep *sweep, Error *error);
bool sweep_plot(const Sweep *sweep, const char *path, Error *error);
void sweep_free(Sweep *sweep);
