// All that a run needs to go on exactly. The file is also an ordinary model, with the averaged weights.
#pragma once
#include "nn/engine.h"
#include "nn/formats/model_file.h"
#include "train/history.h"
#include "train/recipe.h"
#include "train/sparsity.h"

// Stands for the recipe, the training data and the teacher (or NULL), so that a run never goes on with others.
unsigned checkpoint_signature(const Recipe *recipe, const Subset *training, const Model *teacher);

// How far a run that was interrupted had come in the epoch after its history.
typedef struct {
    int batches; // 0 between epochs; no gradient is half summed after them
    Sparsity *sparsity;
} Partway;

// `model` holds the engine's average.
bool checkpoint_save(const Model *model, Engine *engine, const Recipe *recipe, unsigned signature,
                     const History *history, Partway partway, const char *path, Error *error);

typedef struct {
    Model *model;
    History history;
    Totals totals;
    Extras extras;
    int batches;          // as in Partway
    const char *choosing; // within `extras`: the state of automatic sparsity after those batches
} Checkpoint;

// The caller frees the checkpoint, even after a failure.
bool checkpoint_open(Checkpoint *checkpoint, const char *path, unsigned signature, Error *error);
void checkpoint_close(Checkpoint *checkpoint);

// For an engine that was created from the checkpoint's model. Within an epoch, `sparsity` has been prepared for it.
bool checkpoint_restore(const Checkpoint *checkpoint, Engine *engine, const Recipe *recipe, Sparsity *sparsity,
                        Error *error);
