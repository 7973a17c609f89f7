#include "nn/blocks/blocks.h"
#include "nn/blocks/groups.h"

static int build(Builder *builder) {
    Attributes window = {.size = read_integer(builder, "size", 1, 15, 1)};
    window.stride = read_integer(builder, "stride", 1, 8, 1);
    window.pad = read_integer(builder, "pad", 0, window.size - 1, window.size / 2);
    window.deformable = read_integer(builder, "deformable", 0, 1, 0);
    bool normalized = read_integer(builder, "batch_normalize", 0, 1, 1);
    int groups = read_groups(builder);
    if (groups != 1)
        return build_grouped(builder, builder->inputs[0], groups, window, normalized);
    int filters = read_filters(builder);
    if (normalized)
        return build_strided_unit(builder, (Name){""}, builder->inputs[0], filters, window);
    int y = build_conv(builder, name_of("conv"), builder->inputs[0], filters, window, true);
    return build_activation(builder, builder->activation, y);
}

const Block block_conv = {"conv", 1, 1, true, build};
