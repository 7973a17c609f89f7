#pragma once
#include "nn/model.h"

// One of our files or a YOLOv5 .pt, known by content, or darknet's .weights.
Model *model_read(const char *path, Error *error);
// For training or pruning: a quantised model comes without its spreads, and stderr says so.
Model *model_read_to_change(const char *path, Error *error);

// Atomic; the same model gives the same bytes.
bool model_write(const Model *model, const char *path, Error *error);

// What a checkpoint holds besides its model, which every command can use as it is.
enum { MOST_EXTRA_BUFFERS = 4 };

typedef struct {
    char *state; // the trainer's own text
    int buffer_count;
    float *buffers[MOST_EXTRA_BUFFERS]; // each in the layout of the model's values
} Extras;

bool checkpoint_write(const Model *model, const Extras *extras, const char *path, Error *error);
Model *checkpoint_read(const char *path, Extras *extras, Error *error); // fails for a plain model
void extras_free(Extras *extras);

size_t model_file_size(const Model *model); // what model_write would write
