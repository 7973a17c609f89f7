// Coordinate attention: each channel has a gate for each row and one for each column, which see those lines' means.
#include "base/memory.h"
#include "nn/blocks/blocks.h"

// The gate is worked out for the whole strip, which is tiny, and only its own part is used.
static int build_gate(Builder *builder, Name name, int strip, int x, Attributes part) {
    int logits = build_pointwise(builder, name, strip, channels_of(builder, x), true);
    return build_op(builder, OP_BROADCAST, part, (int[]){build_activation(builder, ACTIVATION_SIGMOID, logits), x}, 2);
}

static int build(Builder *builder) {
    int x = builder->inputs[0];
    int hidden = GREATER(8, channels_of(builder, x) / read_integer(builder, "reduction", 1, MOST_FILTERS, 32));
    int strip = build_op(builder, OP_REDUCE, (Attributes){.rows = true, .columns = true, .mean = true}, &x, 1);
    strip = build_pointwise(builder, name_of("conv1"), strip, hidden, true);
    strip = build_activation(builder, ACTIVATION_HARDSWISH, build_batchnorm(builder, name_of("bn1"), strip));
    x = build_gate(builder, name_of("conv_h"), strip, x, (Attributes){.rows = true});
    return build_gate(builder, name_of("conv_w"), strip, x, (Attributes){.columns = true});
}

const Block block_ca = {"ca", 1, 1, false, build};
