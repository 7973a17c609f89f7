#pragma once
#include "nn/model.h"

// Marks the parameters of the listed layers as frozen, and no others. The list has names and FIRST..LAST ranges, set
// apart by commas or spaces. A name may go deeper than a layer, as in "stage8.cv1".
bool freeze_layers(Model *model, const char *list, Error *error);
