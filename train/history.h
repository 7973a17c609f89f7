// What each epoch of a run measured.
#pragma once
#include "base/error.h"

typedef enum {
    MEASURE_BOX_LOSS, // the three losses are means over the epoch's batches
    MEASURE_OBJECT_LOSS,
    MEASURE_CLASS_LOSS,
    MEASURE_PRECISION,
    MEASURE_RECALL,
    MEASURE_MAP50,
    MEASURE_MAP50_95,
    MEASURE_RATE,
    MEASURE_SMALL_GAMMAS,
    MEASURE_VALIDATION_BOX_LOSS,
    MEASURE_VALIDATION_OBJECT_LOSS,
    MEASURE_VALIDATION_CLASS_LOSS,
    MEASURE_COUNT
} Measure;

typedef struct {
    double measures[MEASURE_COUNT]; // those of validation are NaN in an epoch without it
} Epoch;

typedef struct {
    Epoch *epochs; // the owner frees them
    int count;
} History;

// What the best epoch has most of.
double fitness(double map50, double map50_95);

// The best validated epoch from `first` on, the later of equals; -1 if there is none yet.
int history_best(const History *history, int first);

// A line an epoch, exact and without times, for a checkpoint. The caller frees it.
char *history_print(const History *history);
bool history_parse(const char *text, History *history);
