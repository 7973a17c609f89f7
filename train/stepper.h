// A training engine for whole batches. One that does not fit on the device runs in equal parts, whose gradients add up.
#pragma once
#include "nn/engine.h"
#include "train/recipe.h"
#include "train/workshop.h"

typedef struct {
    Engine *engine;
    Share share;             // of each batch: all of it, without a team
    int size, images, parts; // `images` of that share in each part
    Target *targets;         // room for one part's
} Stepper;

// The fewest parts, dividing the recipe's batch, of which this process's share fits. Fails, naming a size that would
// fit, if none does. Fails too if the workshop's teacher does not suit the model.
bool stepper_plan(const Workshop *workshop, const Model *model, const Recipe *recipe, int *parts, Error *error);

// All the processes of a team open one. `most_targets` is for a whole batch. Both models must outlive the stepper.
bool stepper_open(Stepper *stepper, const Workshop *workshop, const Model *model, const Recipe *recipe,
                  int most_targets, Error *error);
void stepper_close(Stepper *stepper); // safe on a zeroed one

// Takes its share of a batch. Does not wait for the device.
bool stepper_run(Stepper *stepper, const Batch *batch, StepSettings step, Error *error);

// That share as the network sees it: [images][size][size][3].
bool stepper_render(Stepper *stepper, const Batch *batch, uint8_t *pixels, Error *error);
