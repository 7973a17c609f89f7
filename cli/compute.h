// --device, --precision and --threads, for every command that runs a network.
#pragma once
#include "cli/options.h"
#include "nn/backend/backend.h"
#include "nn/model.h"

// What a command does with int8. Where it is offered, --precision takes that word too.
typedef enum { INT8_UNUSED, INT8_OFFERED, INT8_NEEDED } Int8Use;

enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA };
enum { PRECISION_AUTO, PRECISION_F32, PRECISION_BF16, PRECISION_F16, PRECISION_INT8 };

// Zero is the default of each.
typedef struct {
    Int8Use int8; // set by the command, before compute_options
    int device_choice, precision_choice, threads;
    Team *team;     // whose processes all open a device, or NULL
    Device *device; // these three are set by compute_open
    bool on_gpu;
    Type precision; // of all that is not int8
} Compute;

void compute_options(Parser *parser, Compute *compute);
bool compute_open(Compute *compute, Error *error); // says on stderr what it chose
void compute_close(Compute *compute);              // safe if it was never opened

// After compute_open. A quantised model keeps its spreads only if it is to run in int8, and stderr says which.
bool compute_adopt(const Compute *compute, Model *model, const char *path, Error *error);
const char *compute_precision_name(const Compute *compute, const Model *model); // of a model that it has adopted
