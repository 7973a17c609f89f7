// Says, batch by batch, whether the optimiser steps and with what settings.
#pragma once
#include "train/recipe.h"

typedef struct {
    const Recipe *recipe; // borrowed; its `epochs` is not 0
    int batches;          // in an epoch
    long position;        // batches so far
    long last_step;       // the position of the last step, or -1
    long steps;
} Schedule;

Schedule schedule_start(const Recipe *recipe, int batches);

// The settings for the next batch. Their `sparsity` is 0.
StepSettings schedule_next(Schedule *schedule);

// Moves on to the start of `epoch`. Returns how far a steady gradient of 1 would move a gamma on the way.
double schedule_advance(Schedule *schedule, int epoch);

// The same distance, without moving.
double schedule_travel(Schedule schedule, int epoch);

Augmentation schedule_augmentation(const Recipe *recipe, int epoch);
bool schedule_validates(const Recipe *recipe, int epoch);
