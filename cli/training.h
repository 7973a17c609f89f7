// The options and the start that train, finetune and slim share.
#pragma once
#include "cli/compute.h"
#include "train/run.h"

typedef struct {
    RunRequest request; // the command fills in its defaults first
    Compute compute;
    Run run;
    bool json;
} Training;

// Declares the shared options after the command's own, parses "CFG DATA" (or "MODEL DATA") and opens the run.
bool training_open(Training *training, Parser *parser, bool from_cfg, Error *error);
void training_close(Training *training); // also after a failure

// Trains in the run's folder and prints the result.
bool training_run(Training *training, const Recipe *recipe, const char *stage, Error *error);
