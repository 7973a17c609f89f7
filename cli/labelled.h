// The labelled images on which some models are compared.
#pragma once
#include "cli/options.h"
#include "data/split.h"
#include "nn/model.h"

// --split takes the Splits in their order, then these.
enum { SPLIT_WHOLE = SPLIT_NONE, SPLIT_UNCHOSEN };

void split_option(Parser *parser, int *split);

// Restores the split that the model (which may be NULL) recorded, and settles an unchosen one: val, else test, else
// all. Validation and test images that it was trained on are left out.
bool split_settle(Dataset *dataset, const Model *model, int *split, Error *error);

// The images that lie in that split for every model. Models that split the data in different ways were trained on each
// other's validation images, which are left out. The caller frees the indices, also after a failure.
bool split_shared(Dataset *dataset, Model *const *models, int count, int *split, Subset *samples, Error *error);

const char *split_choice_name(int split);
