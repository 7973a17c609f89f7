// A detector: everything that its file holds.
#pragma once
#include "nn/graph/cfg.h"
#include "nn/graph/graph.h"

// Of one channel's values on the calibration images; low <= 0 <= high.
typedef struct {
    float low, high, mean;
} Spread;

typedef struct {
    char *cfg;     // self-contained text that builds `graph`, pruned widths included
    Graph graph;   // its `heads` hold the class count and the anchors in use, which may differ from the cfg's
    float *values; // graph.value_count
    char **class_names;
    int size;    // the input's long side
    char *split; // the record of the split that it was trained on (see data/split.h), or NULL
    // NULL for a float model. Else one entry for each node of `graph`: NULL, or, for a convolution that runs in int8,
    // one Spread for each channel of its first input.
    Spread **spreads;
    // A darknet cfg's width= and height=, to whose proportions photos are stretched. 0 where photos keep their own.
    int stretch_width, stretch_height;
} Model;

// cfg_read, with `width` in place of the cfg's width_multiple unless it is 0.
Cfg *model_read_cfg(const char *path, double width, Error *error);

// Fails unless that cfg can be built, which does not depend on the classes.
bool model_check_cfg(const char *path, double width, Error *error);

// Builds the graph, with all values zero. `class_names` may be NULL, for "0", "1" and so on.
Model *model_build(Cfg *cfg, int class_count, char *const *class_names, Error *error);
// The same, from the cfg text that the model file at `path` holds. Errors name that file.
Model *model_from_text(const char *text, const char *path, int class_count, char *const *class_names, Error *error);
Model *model_copy(const Model *model);
void model_free(Model *model);

static inline bool node_may_be_int8(const Node *node) {
    return node->kind == OP_CONV && !node->attributes.deformable;
}

int model_spread_count(const Model *model, int index); // the input channels of such a node
// Keeps a copy of `spreads` for that node. NULL returns it to floating point, and after the last one the model too.
void model_set_spreads(Model *model, int index, const Spread *spreads);
void model_drop_spreads(Model *model);
int model_int8_count(const Model *model); // of convolutions

// Seeded starting values, as in YOLOv5. A parameter's depend only on the seed and its name.
// The offsets of deformable convolutions start at zero.
void model_initialize(Model *model, uint64_t seed);
void model_clear_node(Model *model, int index); // sets its parameters to zero

// Fails, naming the nearest sizes that would do, unless `size` is a multiple of the largest stride.
bool model_check_size(const Model *model, int size, Error *error);

// The input's sides for a long side of `size`: a square, unless photos are stretched to fill it, which this returns.
bool model_input_shape(const Model *model, int size, int *width, int *height);

typedef struct {
    size_t parameters; // without BN's running statistics
    int channels;      // the sum of the BN widths
    double gflops;     // one image of model_input_shape, two for each multiply-add
} Summary;

Summary model_summary(const Model *model, int size);
