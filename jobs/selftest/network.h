// Runs a whole small detector on made-up input, to compare devices, precisions and passes.
#pragma once
#include "nn/engine.h"

// A YOLOv5 of two levels, followed by `extra_cfg`. Its values are as from selftest_scramble.
Model *selftest_model(const char *extra_cfg, int class_count, Error *error);

// A smaller one of the blocks that YOLOv5 v7 lacks. It too has layers named stage4 and out8.
Model *selftest_blocks_model(Error *error);

// Seeded values in which no two channels are alike, and activations keep their size from layer to layer.
void selftest_scramble(Model *model);

// For a batch of two small images that are not square.
EngineOptions selftest_options(Purpose purpose, Type precision);

// Sets the seeded pixels of batch number `step`, and in training its targets.
bool selftest_feed(Engine *engine, const Model *model, const EngineOptions *options, int step, Error *error);

// Seeded values for every head, to explain; the caller frees each level's.
void selftest_head_gradients(const Engine *engine, int level_count, float **gradients);

typedef struct {
    const char *name;
    float *values;
    size_t count;
} Result;

// All that an engine gives for its purpose. Training takes three batches, of which the first two share a step.
typedef struct {
    Result *results;
    int count;
} Readings;

// The readings must be freed even after a failure.
bool readings_take(Device *device, const Model *model, const EngineOptions *options, Readings *readings, Error *error);
void readings_free(Readings *readings);

// Fails, naming the result, unless each one's distance from the expected is at most `tolerance` times its length.
bool readings_agree(const Readings *actual, const Readings *expected, double tolerance, Error *error);
