// Tells the user how a run is going: a bar on a terminal, and a line after each epoch.
#pragma once
#include "train/history.h"

typedef struct {
    const char *stage;
    int epochs, batches, batch; // `batches` in an epoch
    int first_epoch;            // of this sitting
    double first_share;         // of that epoch, done in an earlier sitting
    int first_batch;            // of the current epoch, in this sitting
    double started, epoch_started, shown;
    double images_per_second, epoch_seconds; // of the last epoch
} Meter;

void meter_start_epoch(Meter *meter, int epoch, int done); // `done` batches have run before

// True a few times a second.
bool meter_due(Meter *meter);

// `done` batches of `epoch` have run.
void meter_show(const Meter *meter, int epoch, int done, double loss);

void meter_end_steps(Meter *meter);
void meter_end_epoch(Meter *meter, const History *history, bool best);
