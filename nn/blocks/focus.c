// Focus stacks each 2x2 block of pixels into channels and convolves those. That is exactly a stride-2 convolution with
// a window twice as wide, which the stem pass turns back into blocks of pixels where it pays.
#include "nn/blocks/blocks.h"

static int build(Builder *builder) {
    int filters = read_filters(builder), size = read_integer(builder, "size", 1, 7, 3);
    Attributes window = {.size = 2 * size, .stride = 2, .pad = size / 2 * 2};
    return build_strided_unit(builder, (Name){""}, builder->inputs[0], filters, window);
}

const Block block_focus = {"focus", 1, 1, true, build};
