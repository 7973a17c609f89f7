#pragma once
#include "data/split.h"
#include "nn/engine.h"

// One flag for each of the model's values: set on the gamma of every BN channel that goes when `ratio` of them are
// cut. Channels are ranked globally by |gamma|, tied ones go together, and no layer is emptied. The caller frees it.
// Fails if the ratio cannot be reached, naming the most that can.
bool *prune_select(const Model *model, double ratio, Error *error);

// A new model without those channels. Each one's constant output is folded into its readers.
Model *prune_cut(const Model *model, const bool *selected, Error *error);

// prune_cut, with the BN statistics then moved by as much as the cut changes them on training images.
// A cut that was exact stays exact. This is the cut to use whenever there is data.
Model *prune_cut_calibrated(Device *device, Type precision, const Model *model, const bool *selected,
                            const Subset *samples, uint64_t seed, Error *error);

// Replaces the BN statistics by those of training images. This alone can cost accuracy, even if nothing was cut.
bool prune_recalibrate(Device *device, Type precision, Model *model, const Subset *samples, uint64_t seed,
                       Error *error);
