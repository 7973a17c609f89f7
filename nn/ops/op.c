#include "nn/ops/op.h"

#include <string.h>

extern const Op op_pixels, op_conv, op_conv_input_gradient, op_conv_weight_gradient, op_batchnorm, op_activation,
    op_add, op_concat, op_split, op_maxpool, op_upsample, op_reduce, op_broadcast, op_sample;
extern const Op op_depthwise, op_depthwise_input_gradient, op_depthwise_weight_gradient;

#define NAMED(text) (&(const Op){.name = (text)})

static const Op *const ops[OP_KIND_COUNT] = {
    [OP_PIXELS] = &op_pixels,
    [OP_CONV] = &op_conv,
    [OP_CONV_INPUT_GRADIENT] = &op_conv_input_gradient,
    [OP_CONV_WEIGHT_GRADIENT] = &op_conv_weight_gradient,
    [OP_REQUANTIZE] = NAMED("requantize"),
    [OP_DEPTHWISE] = &op_depthwise,
    [OP_DEPTHWISE_INPUT_GRADIENT] = &op_depthwise_input_gradient,
    [OP_DEPTHWISE_WEIGHT_GRADIENT] = &op_depthwise_weight_gradient,
    [OP_BATCHNORM] = &op_batchnorm,
    [OP_BATCHNORM_GRADIENT] = NAMED("batchnorm gradient"),
    [OP_ACTIVATION] = &op_activation,
    [OP_ACTIVATION_GRADIENT] = NAMED("activation gradient"),
    [OP_ADD] = &op_add,
    [OP_CONCAT] = &op_concat,
    [OP_SPLIT] = &op_split,
    [OP_MAXPOOL] = &op_maxpool,
    [OP_MAXPOOL_GRADIENT] = NAMED("maxpool gradient"),
    [OP_UPSAMPLE] = &op_upsample,
    [OP_UPSAMPLE_GRADIENT] = NAMED("upsample gradient"),
    [OP_REDUCE] = &op_reduce,
    [OP_BROADCAST] = &op_broadcast,
    [OP_SAMPLE] = &op_sample,
    [OP_SAMPLE_GRADIENT] = NAMED("sample gradient"),
    [OP_LOSS] = NAMED("loss"),
    [OP_DISTILL] = NAMED("distill"),
    [OP_SUM_GRADIENTS] = NAMED("sum gradients"),
    [OP_OPTIMIZE] = NAMED("optimize"),
    [OP_DETECT] = NAMED("detect"),
};

const Op *op_of(OpKind kind) {
    return ops[kind];
}

bool shape_like_inputs(Graph *graph, const Node *node, Error *error) {
    Shape first = INPUT(graph, node, 0)->shape;
    for (int i = 1; i < node->input_count; i++) {
        Shape other = INPUT(graph, node, i)->shape;
        if (memcmp(&first, &other, sizeof first) != 0)
            return FAIL(error, "cannot add %d channels at %dx%d to %d at %dx%d; give both one width and one stride",
                        other.channels, other.width, other.height, first.channels, first.width, first.height);
    }
    OUTPUT(graph, node, 0)->shape = first;
    return true;
}

bool shape_of_window(Graph *graph, const Node *node, Error *error) {
    const Attributes *window = &node->attributes;
    Shape shape = INPUT(graph, node, 0)->shape;
    int margin = 2 * window->pad + window->extra_pad - window->size;
    if (shape.height + margin < 0 || shape.width + margin < 0)
        return FAIL(error, "a window of size %d does not fit in a %dx%d map", window->size, shape.width, shape.height);
    shape.height = (shape.height + margin) / window->stride + 1;
    shape.width = (shape.width + margin) / window->stride + 1;
    OUTPUT(graph, node, 0)->shape = shape;
    return true;
}

float constant_unchanged(const Graph *graph, const Node *node, const float *values, int channel, const float *inputs) {
    (void)graph, (void)node, (void)values, (void)channel;
    return inputs[0];
}
