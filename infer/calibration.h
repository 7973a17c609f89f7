// Measures what a model's convolutions read, so that they can run in int8.
#pragma once
#include "data/split.h"
#include "nn/engine.h"

// The same samples in a seeded order, in which each class takes its turn, so that any start of it has the rare ones.
Subset calibration_order(const Subset *samples, uint64_t seed);

// A copy of a float model with spreads for every convolution that gains from int8, measured at the model's size.
Model *calibrate(Device *device, Type precision, const Model *model, const Subset *samples, Error *error);
