// A training engine for whole batches. One that does not fit on the device runs in equal parts, whose gradients add up.
#pragma once
#include "nn/engine.h"
#include "train/recipe.h"

typedef struct {
    Engine *engine;
    int size, images, parts; // `images` in each part
    Target *targets;         // room for one part's
} Stepper;

// The most images, dividing the recipe's batch, that fit at a time. Fails, naming a size that would fit, if none does.
// Fails too if the teacher, which may be NULL, does not suit the model.
bool stepper_plan(Device *device, Type precision, const Model *model, const Model *teacher, const Recipe *recipe,
                  int *images, Error *error);

// `most_targets` is for a whole batch. Both models must outlive the stepper.
bool stepper_open(Stepper *stepper, Device *device, Type precision, const Model *model, const Model *teacher,
                  const Recipe *recipe, int most_targets, Error *error);
void stepper_close(Stepper *stepper); // safe on a zeroed one

// Does not wait for the device.
bool stepper_run(Stepper *stepper, const Batch *batch, StepSettings step, Error *error);

// The batch as the network sees it: [batch][size][size][3].
bool stepper_render(Stepper *stepper, const Batch *batch, uint8_t *pixels, Error *error);
