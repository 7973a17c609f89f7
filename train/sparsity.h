// The L1 penalty on BN gammas. A fixed lambda pushes them all alike. `auto` chooses the channels that will go, a few
// more each epoch, by how little the loss depends on them. It pushes only those, gamma and beta, each just hard enough
// to reach zero in time, so that a cut by |gamma| finds them and costs almost nothing.
#pragma once
#include "nn/engine.h"
#include "prune/goal.h"
#include "train/schedule.h"

typedef struct {
    Model *model;   // a copy, with the values at the start of the epoch
    float *penalty; // these three in the model's layout
    float *scores, *scratch;
    Goal goal;
    double progress; // towards the goal that the choice makes after this epoch; 0 if it is not one of choosing
    int scored_batches;
} Sparsity;

Sparsity sparsity_create(const Model *model, const Goal *goal);
void sparsity_free(Sparsity *sparsity); // safe on a zeroed one

// The first epoch, from 0, whose model counts as sparse. 0 without sparsity.
int sparsity_first_sparse_epoch(const Recipe *recipe);

// Says what a fixed lambda will do to this model on this schedule, which is at its start.
void sparsity_forecast(const Model *model, Schedule schedule);

// Loads the penalty for the epoch at whose start `schedule` stands; StepSettings.sparsity is then `*lambda`.
bool sparsity_before_epoch(Sparsity *sparsity, Engine *engine, Schedule schedule, float *lambda, Error *error);

// Scores the channels on the last batch, if the epoch is one of choosing. Safe on a zeroed one.
bool sparsity_after_batch(Sparsity *sparsity, Engine *engine, Error *error);

// For `auto`: chooses more channels, and stops at zero the values that have reached it.
bool sparsity_after_epoch(Sparsity *sparsity, Engine *engine, Error *error);

// Every BN channel's |gamma|. The caller frees them.
float *sparsity_gammas(const Model *model, int *count);

// The share of the gammas under 0.01.
double sparsity_share(const Model *model);
