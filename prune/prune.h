#pragma once
#include "data/split.h"
#include "nn/engine.h"
#include "prune/goal.h"

enum { WIDTH_MULTIPLE = 8, MOST_ROUNDS = 8 }; // the first suits AVX2, AVX-512 in bfloat16, and tensor cores

// Makes a goal, whose kind and value are set, refer to this model, and fails if it cannot be reached. A speedup's table
// goes to `latencies`: it is read from `path`, or else measured and, unless `path` is NULL, written there.
bool prune_settle_goal(Goal *goal, Device *device, Type precision, const Model *model, const char *path,
                       Latencies *latencies, Error *error);

// Fails if not, naming the most that can be reached.
bool prune_can_reach(const Model *model, const Goal *goal, Error *error);

// One flag for each of the model's values: set on the gamma of every channel that goes, `progress` of the way to the
// goal, or on its filter's first weight if it has none. Channels are ranked globally, by their scores (prune/scores.h)
// for the cost that they save. Tied ones go together, only a residual branch may be emptied, and widths land on
// `multiple` wherever the goal allows. The caller frees it.
bool *prune_select(const Model *model, const float *scores, const Goal *goal, double progress, int multiple,
                   Error *error);

// The largest |gamma| of those selected that still has an effect.
float prune_largest_gamma(const Model *model, const bool *selected);

// A new model without those channels. Each one's constant output is folded into its readers.
Model *prune_cut(const Model *model, const bool *selected, Error *error);

// The same without warnings, for a model that is only measured.
Model *prune_cut_trial(const Model *model, const bool *selected, Error *error);

// prune_cut, with the BN statistics then moved by as much as the cut changes them on training images.
// A cut that was exact stays exact. This is the cut to use whenever there is data.
Model *prune_cut_calibrated(Device *device, Type precision, const Model *model, const bool *selected,
                            const Subset *samples, uint64_t seed, Error *error);
