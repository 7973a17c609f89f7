// What a block builds with. Functions take and return tensor indices. The first failure sticks, and later calls do
// nothing, so a block needs no checks of its own.
#pragma once
#include "nn/graph/cfg.h"
#include "nn/graph/graph.h"

enum { MOST_FILTERS = 16384 };

// Of BN. This is OpenCV's; darknet's own is 1e-5 in YOLOv4's fork, and all but zero before.
#define DARKNET_EPSILON 1e-6f

typedef struct {
    Graph *graph;
    Section *section, *widths; // the layer's, and [widths] or NULL
    const char *layer;
    int inputs[MOST_OPERANDS], input_count; // from=, or else the layer before
    float depth_multiple, width_multiple;
    Activation activation; // the layer's, or else [net]'s
    Error *error;
    bool darknet; // by its rules: filters as stated, its BN, and groups that stay equally wide
    bool failed, sized_by_input, in_new_branch;
} Builder;

// A part's name within its layer, such as "m.0.cv1". The layer itself is "".
typedef struct {
    char text[NAME_SIZE];
} Name;

Name name_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

void builder_fail(Builder *builder, const char *format, ...) __attribute__((format(printf, 2, 3)));

// The section's keys.
int read_integer(Builder *builder, const char *key, int least, int most, int otherwise);
int read_filters(Builder *builder); // required; scaled by the width multiple, and rounded up to a multiple of 8
int read_repeats(Builder *builder); // scaled by the depth multiple
bool read_activation(Section *section, const char *key, Activation *activation, Error *error);

// What [widths] says of a part of this layer.
int stated_width(Builder *builder, Name name, int least, int most, int otherwise);

// The stride of a map that a head reads.
int stride_of(Builder *builder, int tensor);

int width_of(const Builder *builder, int tensor);
// The same, and marks the layer's later convolutions as `sized_by_input`, so that pruning states their widths.
int channels_of(Builder *builder, int tensor);

// Gives the graph its input, and returns the pixels as the first layer reads them.
int build_input(Builder *builder, int width, int height);

// A node without parameters.
int build_op(Builder *builder, OpKind kind, Attributes attributes, const int *inputs, int count);

// Cuts x's channels into `count` parts of these widths, which must add up to x's.
void build_split(Builder *builder, Attributes attributes, int x, const int *widths, int count, int *parts);

// Its parameters are NAME.weight and NAME.bias. Unless it is `precise` (a head), [widths] may change its filters.
// A `deformable` one gets its offsets from a convolution of its own, NAME.offset.
int build_conv(Builder *builder, Name name, int x, int filters, Attributes attributes, bool bias);
int build_pointwise(Builder *builder, Name name, int x, int filters, bool bias); // 1x1
int build_depthwise(Builder *builder, Name name, int x, Attributes window, bool bias);
int build_batchnorm(Builder *builder, Name name, int x);
int build_activation(Builder *builder, Activation activation, int x);

// Announces a branch of two units, ended by an add, of which NAME is the first. False if pruning has removed it.
bool start_branch(Builder *builder, Name name);

// Convolution (NAME.conv), BN (NAME.bn) and the activation; the second keeps the map's size.
int build_strided_unit(Builder *builder, Name name, int x, int filters, Attributes window);
int build_unit(Builder *builder, Name name, int x, int filters, int size);
