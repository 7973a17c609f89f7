// The labelled images on which some models are compared.
#pragma once
#include "data/split.h"
#include "nn/model.h"

// A choice of images is a Split, or one of these.
enum { SPLIT_WHOLE = SPLIT_NONE, SPLIT_UNCHOSEN };

const char *split_choice_name(int split);
Subset subset_of_choice(const Dataset *dataset, int split); // of a settled one

// Restores the split that the model (which may be NULL) recorded, and settles an unchosen one: val, else test, else
// all. Validation and test images that it was trained on are left out.
bool split_settle(Dataset *dataset, const Model *model, int *split, Error *error);

// The images that lie in that split for every model. Models that split the data in different ways were trained on each
// other's validation images, which are left out. The caller frees the indices, also after a failure.
bool split_shared(Dataset *dataset, Model *const *models, int count, int *split, Subset *samples, Error *error);
