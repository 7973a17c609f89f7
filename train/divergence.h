// Finds the layer in which values stop being finite.
#pragma once
#include "train/stepper.h"

// A phrase such as "the forward pass of layer stage8", or empty where no layer is at fault.
typedef struct {
    char text[NAME_SIZE + 64];
} Origin;

// After a skipped step. It closes the stepper, whose memory it needs. The stepper was opened with `model`.
bool divergence_in_training(Stepper *stepper, Device *device, Type precision, const Model *model, Origin *origin,
                            Error *error);

// Runs `model` as `detect` would, on an image of the stepper's last batch.
bool divergence_in_use(Stepper *stepper, Device *device, Type precision, const Model *model, Origin *origin,
                       Error *error);
