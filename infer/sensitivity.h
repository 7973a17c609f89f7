// Which of a quantised model's convolutions do the most harm for the time that they save.
#pragma once
#include "data/split.h"
#include "nn/engine.h"

// Of the int8 convolutions that read one tensor. They stay together, since the engine may run them as one.
typedef struct {
    int input;   // that tensor
    double harm; // the squared error of the scores and boxes, when they alone run in int8
    double work; // in proportion to their time
} Sensitivity;

// Most harm for their work first, on a few images. The caller frees the list.
Sensitivity *sensitivity_rank(Device *device, Type precision, const Model *model, const Subset *samples, int *count,
                              Error *error);

void sensitivity_spare(Model *model, const Sensitivity *group); // returns them to floating point
