#pragma once
#include "data/split.h"

// Anchors are (width, height) pairs in pixels, with images scaled to a long side of `size`.
typedef struct {
    double best_possible_recall; // the share of labels that the loss can match, with scales jittered by a tenth
    double mean_iou;             // of each label with its best anchor, both centred
    int label_count;
} AnchorFit;

// `ratio` is the loss's limit on side ratios (4).
AnchorFit anchors_measure(const Subset *samples, int size, float ratio, const float *anchors, int count);

// K-means and refinement; the result is sorted by area.
bool anchors_cluster(const Subset *samples, int size, float ratio, uint64_t seed, float *anchors, int count,
                     Error *error);

// A run turns ANCHORS_BY_CLASSES into ANCHORS_AUTO if the data has classes that are new to the model, else
// ANCHORS_KEEP.
typedef enum { ANCHORS_KMEANS, ANCHORS_AUTO, ANCHORS_KEEP, ANCHORS_BY_CLASSES } AnchorPolicy;

// Applies the policy to `anchors`, in place, and logs what it decided.
// With too few labels to cluster it warns and keeps them; with none it fails.
bool anchors_choose(AnchorPolicy policy, const Subset *samples, int size, float ratio, uint64_t seed, float *anchors,
                    int count, Error *error);

// Label sizes with the anchors over them, as a PNG or an SVG.
bool anchors_plot(const Subset *samples, int size, const float *anchors, int count, const char *path, Error *error);
