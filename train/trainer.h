// Trains one model with one recipe, in one folder.
#pragma once
#include "train/logs.h"
#include "train/recipe.h"
#include "train/workshop.h"

#define BEST_FILE "best.safetensors"
#define LAST_FILE "last.safetensors"
#define BATCHES_FILE "batches.jpg"
#define EPOCH_FILE "epoch-%03d.safetensors"
#define EPOCH_FILE_PATTERN "epoch-+([0-9]).safetensors"
#define TRAINER_FILES(folder)                                                                                          \
    folder LAST_FILE, folder BEST_FILE, folder LOG_FILE, folder GAMMA_FILE, folder BATCHES_FILE

typedef struct {
    Model *best; // the averaged weights of the best epoch
    int best_epoch;
    History history;
} Trained;

// The recipe's `epochs` and `size` are not 0, and `stage` names the work in progress lines. If the folder has a
// checkpoint, training goes on from there instead of from `start`, or returns at once if it had finished.
// Ctrl-C or SIGTERM makes it save and fail.
bool train(const Workshop *workshop, const Model *start, const Recipe *recipe, const char *stage, const char *folder,
           Trained *trained, Error *error);
void trained_free(Trained *trained); // safe on a zeroed one
