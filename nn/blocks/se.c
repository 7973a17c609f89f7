// Squeeze-and-Excitation: each channel is scaled by a gate that sees the means of all channels.
#include "base/memory.h"
#include "nn/blocks/blocks.h"

static int build(Builder *builder) {
    int x = builder->inputs[0], channels = channels_of(builder, x);
    int hidden = GREATER(1, channels / read_integer(builder, "reduction", 1, MOST_FILTERS, 16));
    int y = build_op(builder, OP_REDUCE, (Attributes){.mean = true}, &x, 1);
    y = build_activation(builder, ACTIVATION_RELU, build_pointwise(builder, name_of("fc1"), y, hidden, false));
    y = build_activation(builder, ACTIVATION_SIGMOID, build_pointwise(builder, name_of("fc2"), y, channels, false));
    return build_op(builder, OP_BROADCAST, (Attributes){0}, (int[]){y, x}, 2);
}

const Block block_se = {"se", 1, 1, false, build};
