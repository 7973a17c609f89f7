// The two CSV files in which a run records each epoch: its measures, and the histogram of its gammas.
#pragma once
#include "nn/model.h"
#include "train/history.h"

#define LOG_FILE "log.csv"
#define GAMMA_FILE "gammas.csv"

// Of |gamma|, from 0. The last bin takes all that are larger too.
enum { GAMMA_BINS = 100 };
static const float GAMMA_BIN_WIDTH = 0.04F;

// Starts the files, or cuts them back to `epochs` when a run goes on.
bool logs_start(const char *folder, int epochs, Error *error);

// Adds the history's last epoch, which ended with `model`. `seconds` includes validation.
bool logs_add(const char *folder, const History *history, const Model *model, double images_per_second, double seconds,
              Error *error);
bool logs_sync(const char *folder, Error *error); // waits until the rows are on the disk

typedef struct {
    int epoch;                     // from 1
    float measures[MEASURE_COUNT]; // NaN where the log has none
    float gammas[GAMMA_BINS];      // channels in each bin; all zero where they were not recorded
} LoggedEpoch;

typedef struct {
    LoggedEpoch *epochs; // in rising order; the caller frees them, also after a failure
    int count;
} Logs;

bool logs_read(const char *folder, Logs *logs, Error *error);
