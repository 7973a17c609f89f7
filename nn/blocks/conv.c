#include "nn/blocks/blocks.h"
#include "nn/blocks/groups.h"

static int build(Builder *builder) {
    Attributes window = {.size = read_integer(builder, "size", 1, 15, 1)};
    window.stride = read_integer(builder, "stride", 1, 8, 1);
    window.pad = read_integer(builder, "pad", 0, window.size - 1, window.size / 2);
    window.deformable = read_integer(builder, "deformable", 0, 1, 0);
    bool normalized = read_integer(builder, "batch_normalize", 0, 1, 1);
    return build_convolution(builder, builder->inputs[0], read_groups(builder), window, normalized);
}

const Block block_conv = {"conv", 1, 1, true, build};
