#include "nn/blocks/blocks.h"

static int build(Builder *builder) {
    int x = builder->inputs[0], filters = read_filters(builder), size = read_integer(builder, "size", 1, 15, 5);
    if (size % 2 == 0)
        builder_fail(builder, "size= must be odd");
    int maps[4] = {build_unit(builder, name_of("cv1"), x, (channels_of(builder, x) + 1) / 2, 1)};
    for (int i = 1; i < 4; i++)
        maps[i] =
            build_op(builder, OP_MAXPOOL, (Attributes){.size = size, .stride = 1, .pad = size / 2}, &maps[i - 1], 1);
    return build_unit(builder, name_of("cv2"), build_op(builder, OP_CONCAT, (Attributes){0}, maps, 4), filters, 1);
}

const Block block_sppf = {"sppf", 1, 1, true, build};
