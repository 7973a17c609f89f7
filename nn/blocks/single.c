// Sections that are a single op.
#include "nn/blocks/blocks.h"

static int build_upsample(Builder *builder) {
    Attributes attributes = {.stride = read_integer(builder, "stride", 2, 8, 2)};
    return build_op(builder, OP_UPSAMPLE, attributes, builder->inputs, 1);
}

static int build_maxpool(Builder *builder) {
    Attributes window = {.size = read_integer(builder, "size", 1, 15, 2)};
    window.stride = read_integer(builder, "stride", 1, 8, 1);
    window.pad = read_integer(builder, "pad", 0, window.size / 2, (window.size - 1) / 2);
    return build_op(builder, OP_MAXPOOL, window, builder->inputs, 1);
}

static int build_concat(Builder *builder) {
    return build_op(builder, OP_CONCAT, (Attributes){0}, builder->inputs, builder->input_count);
}

static int build_shortcut(Builder *builder) {
    return build_op(builder, OP_ADD, (Attributes){0}, builder->inputs, builder->input_count);
}

const Block block_upsample = {"upsample", 1, 1, false, build_upsample};
const Block block_maxpool = {"maxpool", 1, 1, false, build_maxpool};
const Block block_concat = {"concat", 2, MOST_OPERANDS, false, build_concat};
const Block block_shortcut = {"shortcut", 2, MOST_OPERANDS, false, build_shortcut};
