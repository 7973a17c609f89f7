// The options and the start that train, finetune and slim share.
#pragma once
#include "cli/compute.h"
#include "train/run.h"

typedef struct {
    RunRequest request; // the command fills in its defaults first
    Compute compute;
    Run run;
    bool json;
    bool is_study; // its arguments are "DATA ROW..."
} Training;

// Declares the shared options after the command's own, parses "CFG DATA" (or "MODEL DATA") and opens the run.
bool training_open(Training *training, Parser *parser, bool from_cfg, Error *error);
bool training_prepare(Training *training, Parser *parser, bool from_cfg, Error *error); // all but opening the run

// `failure` is NULL after a success. To one of writing, it adds what is kept and how to go on.
void training_close(Training *training, Error *failure);

// Trains in the run's folder and prints the result.
bool training_run(Training *training, const Recipe *recipe, const char *stage, Error *error);
