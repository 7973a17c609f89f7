// Times one image's inference, from the tensor to the boxes, at the model's size.
#pragma once
#include "nn/engine.h"

// Fills any engine's input with seeded noise.
bool stopwatch_write_noise(Engine *engine, Error *error);
// Sorts the times, and gives the one with this share of them below it: 0.5 for the median.
double stopwatch_quantile(double *times, int count, double share);

// An engine for it, with a seeded picture as its input.
Engine *stopwatch_open(Device *device, Type precision, const Model *model, Error *error);
bool stopwatch_time(Engine *engine, double *milliseconds, Error *error);

// Each model's milliseconds. They take short turns, and each gets the lower quartile of its times, so that a busy
// moment favours none.
bool stopwatch_compare(Device *device, Type precision, const Model *const *models, int count, double *milliseconds,
                       Error *error);
