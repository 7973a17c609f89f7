// Plain settings and results that the host and the kernels of every device share.
#pragma once
#include "base/image.h"

#include <stdbool.h>
#include <stddef.h>

enum { MOST_LEVELS = 5, MOST_ANCHORS = 8, BOX_FIELDS = 5 };

// A head's row holds, for each anchor, x, y, width, height, objectness and the classes; then perhaps padding.
typedef struct {
    int level_count, anchor_count, class_count;    // anchors for each level
    int strides[MOST_LEVELS];                      // fine to coarse
    float anchors[MOST_LEVELS * MOST_ANCHORS * 2]; // dense [level][anchor][width, height], in input pixels
    // How a level's logits become a box, as nn/math/detect.h spells out. Zeros are YOLOv5's way.
    float centre_spans[MOST_LEVELS];     // darknet's scale_x_y; read it through head_centre_span
    bool exponential_sizes[MOST_LEVELS]; // anchor * exp(logit), not anchor * (2 * sigmoid(logit))^2
} Heads;

// The cells over which a box's centre can range: centre = span * sigmoid(logit) - (span - 1) / 2.
#define head_centre_span(heads, level) ((heads)->centre_spans[level] > 0 ? (heads)->centre_spans[level] : 2.0f)

// The gains are final: already scaled for the image size, the classes and the levels.
typedef struct {
    float box_gain, object_gain, class_gain;
    float balance[MOST_LEVELS]; // of objectness
    float anchor_ratio;
    // Where not 0, a level's box and class terms are divided by this and not by the batch's matches, so that their sums
    // over many batches are means over all of them.
    int whole_matches[MOST_LEVELS];
} LossSettings;

// Factors on the label loss's gains, for the terms that draw a student towards its teacher.
typedef struct {
    float box, object, classes;
} DistillSettings;

// Followed in memory by `count` Targets, ordered by image.
typedef struct {
    int count;
    int padding[3];
} TargetList;

typedef struct {
    float confidence, iou;
    bool every_class;    // a candidate for each class that passes, not only the best
    int most_candidates; // for each image; the best are kept
    int most_detections;
} DetectSettings;

// Parameters lie in this order in every store. Those past the trained groups only have their average kept.
typedef enum { GROUP_WEIGHTS, GROUP_GAMMAS, GROUP_BIASES, TRAINED_GROUPS } Group;

typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAMW } Optimizer;

typedef struct {
    bool restart; // this batch's gradient replaces the accumulated one
    bool apply;   // then take a step
    Optimizer optimizer;
    float rates[TRAINED_GROUPS];
    float momentum;        // SGD's Nesterov momentum, or AdamW's first beta
    float second_momentum; // AdamW
    float corrections[2];  // AdamW: 1 - beta^steps, for each beta
    float decay;           // of weights only
    float clip;            // the largest norm of the accumulated gradient
    float sparsity;        // times STORE_PENALTY times the sign, added to gammas' and biases' gradients after clipping
    float average_decay;   // average = decay * average + (1 - decay) * value, after each step taken
} StepSettings;

// Kept on the device, so that no step waits for the host.
typedef struct {
    double losses[3]; // box, object, class: with their gains, summed over batches
    int batches;
    int skipped_steps;   // left out because the gradient was not finite
    float gradient_norm; // at the last step, before clipping
    float loss_scale;    // 1, unless `scale_patience` is set
    int scale_patience;  // a skipped step halves the scale, and this many good ones in a row double it
    int good_steps;
} Totals;
