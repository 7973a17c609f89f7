// Spatial pyramid pooling. A pool of a pool is a wider pool, so SPP's parallel ones are chained as SPPF's are.
#include "nn/blocks/blocks.h"

#include <math.h>

enum { MOST_POOLS = MOST_OPERANDS - 1, LARGEST_POOL = 15 };

static int build_chain(Builder *builder, const int *sizes, int count) {
    int x = builder->inputs[0], filters = read_filters(builder);
    int maps[MOST_OPERANDS] = {build_unit(builder, name_of("cv1"), x, (channels_of(builder, x) + 1) / 2, 1)};
    for (int i = 0; i < count; i++) {
        Attributes window = {.size = sizes[i], .stride = 1, .pad = sizes[i] / 2};
        maps[i + 1] = build_op(builder, OP_MAXPOOL, window, &maps[i], 1);
    }
    int joined = build_op(builder, OP_CONCAT, (Attributes){0}, maps, count + 1);
    return build_unit(builder, name_of("cv2"), joined, filters, 1);
}

static int build_sppf(Builder *builder) {
    int size = read_integer(builder, "size", 1, LARGEST_POOL, 5);
    if (size % 2 == 0)
        builder_fail(builder, "size= must be odd");
    return build_chain(builder, (int[]){size, size, size}, 3);
}

static int build_spp(Builder *builder) {
    float widths[MOST_POOLS] = {5, 9, 13};
    int count = 3, sizes[MOST_POOLS] = {0};
    builder->failed = !cfg_numbers(builder->section, "sizes", widths, MOST_POOLS, &count, builder->error);
    bool fit = count > 0;
    for (int i = 0; fit && i < count; i++) {
        float size = widths[i] - (i ? widths[i - 1] - 1 : 0);
        fit = fmodf(size, 2) == 1 && size <= LARGEST_POOL;
        sizes[i] = fit ? (int)size : 0;
    }
    if (!fit)
        builder_fail(builder, "sizes= takes odd numbers that rise by at most %d at a time, such as 5, 9, 13",
                     LARGEST_POOL - 1);
    return build_chain(builder, sizes, count);
}

const Block block_sppf = {"sppf", 1, 1, true, build_sppf};
const Block block_spp = {"spp", 1, 1, true, build_spp};
