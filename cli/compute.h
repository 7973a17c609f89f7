// --device, --precision and --threads, for every command that runs a network.
#pragma once
#include "cli/options.h"
#include "nn/backend/backend.h"

// Zero is the default of each.
typedef struct {
    int device_choice, precision_choice, threads;
    Device *device; // these two are set by compute_open
    Type precision;
} Compute;

void compute_options(Parser *parser, Compute *compute);
bool compute_open(Compute *compute, Error *error); // says on stderr what it chose
void compute_close(Compute *compute);              // safe if it was never opened
