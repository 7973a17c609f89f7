// A detector and a data set small enough to train in a test.
#pragma once
#include "train/run.h"

enum { TOY_IMAGES = 40, TOY_SIZE = 64 };

const char *toy_cfg(void);

// Squares of two classes on noise, as YOLO text without splits. The second class's name is markup.
const char *toy_data(void);

// For a short run in a scratch folder.
RunRequest toy_request(const char *folder, const char *const *outputs);

// Opens a run that saves every epoch, on a CPU device that breaks down after `steps` optimiser batches (-1: never).
void toy_open(Run *run, const RunRequest *request, int steps);
void toy_close(Run *run);

bool same_bytes(const char *first_folder, const char *second_folder, const char *name);
