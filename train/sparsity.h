// The L1 penalty on BN gammas. A fixed lambda pushes them all alike. `auto` pushes only as many channels as a cut will
// take, gamma and beta, each just hard enough to reach zero in time; it plans again before every epoch.
#pragma once
#include "nn/engine.h"
#include "train/schedule.h"

typedef struct {
    Model *model;   // a copy, with the values at the start of the epoch
    float *penalty; // both in the model's layout
    float *scratch;
} Sparsity;

Sparsity sparsity_create(const Model *model);
void sparsity_free(Sparsity *sparsity); // safe on a zeroed one

// The first epoch, from 0, whose model counts as sparse. 0 without sparsity.
int sparsity_first_sparse_epoch(const Recipe *recipe);

// Says what a fixed lambda will do to this model on this schedule, which is at its start.
void sparsity_forecast(const Model *model, Schedule schedule);

// Loads the penalty for the epoch at whose start `schedule` stands; StepSettings.sparsity is then `*lambda`.
bool sparsity_before_epoch(Sparsity *sparsity, Engine *engine, Schedule schedule, float *lambda, Error *error);

// For `auto`: stops at zero the values that have reached it, which momentum would swing past it.
bool sparsity_after_epoch(Sparsity *sparsity, Engine *engine, Error *error);

// Every BN channel's |gamma|. The caller frees them.
float *sparsity_gammas(const Model *model, int *count);

// The share of the gammas under 0.01.
double sparsity_share(const Model *model);
