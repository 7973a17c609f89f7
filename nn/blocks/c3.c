#include "nn/blocks/blocks.h"

static int build_bottleneck(Builder *builder, int index, int x, int filters, bool shortcut) {
    int y = build_unit(builder, name_of("m.%d.cv1", index), x, filters, 1);
    y = build_unit(builder, name_of("m.%d.cv2", index), y, filters, 3);
    return shortcut ? build_op(builder, OP_ADD, (Attributes){0}, (int[]){x, y}, 2) : y;
}

static int build(Builder *builder) {
    int x = builder->inputs[0], filters = read_filters(builder), repeats = read_repeats(builder);
    bool shortcut = read_integer(builder, "shortcut", 0, 1, 1);
    int deep = build_unit(builder, name_of("cv1"), x, filters / 2, 1);
    int bypass = build_unit(builder, name_of("cv2"), x, filters / 2, 1);
    for (int i = 0; i < repeats; i++)
        deep = build_bottleneck(builder, i, deep, filters / 2, shortcut);
    int joined = build_op(builder, OP_CONCAT, (Attributes){0}, (int[]){deep, bypass}, 2);
    return build_unit(builder, name_of("cv3"), joined, filters, 1);
}

const Block block_c3 = {"c3", 1, 1, true, build};
