// Bottlenecks beside a bypass: C3, and the BottleneckCSP that it replaced.
#include "nn/blocks/blocks.h"

static int build_bottlenecks(Builder *builder, int x, int filters) {
    int repeats = read_repeats(builder);
    bool shortcut = read_integer(builder, "shortcut", 0, 1, 1);
    Attributes window = {.size = 3, .stride = 1, .pad = 1, .deformable = read_integer(builder, "deformable", 0, 1, 0)};
    for (int i = 0; i < repeats; i++) {
        if (shortcut && !start_branch(builder, name_of("m.%d.cv1", i)))
            continue;
        int y = build_unit(builder, name_of("m.%d.cv1", i), x, filters, 1);
        y = build_strided_unit(builder, name_of("m.%d.cv2", i), y, filters, window);
        x = shortcut ? build_op(builder, OP_ADD, (Attributes){0}, (int[]){x, y}, 2) : y;
    }
    return x;
}

static int build_c3(Builder *builder) {
    int x = builder->inputs[0], filters = read_filters(builder);
    int deep = build_unit(builder, name_of("cv1"), x, filters / 2, 1);
    int bypass = build_unit(builder, name_of("cv2"), x, filters / 2, 1);
    deep = build_bottlenecks(builder, deep, filters / 2);
    int joined = build_op(builder, OP_CONCAT, (Attributes){0}, (int[]){deep, bypass}, 2);
    return build_unit(builder, name_of("cv3"), joined, filters, 1);
}

static int build_csp(Builder *builder) {
    Activation activation = ACTIVATION_LEAKY;
    builder->failed = !read_activation(builder->section, "join_activation", &activation, builder->error);
    int x = builder->inputs[0], filters = read_filters(builder);
    int deep = build_unit(builder, name_of("cv1"), x, filters / 2, 1);
    int bypass = build_pointwise(builder, name_of("cv2"), x, filters / 2, false);
    deep = build_pointwise(builder, name_of("cv3"), build_bottlenecks(builder, deep, filters / 2), filters / 2, false);
    int joined = build_op(builder, OP_CONCAT, (Attributes){0}, (int[]){deep, bypass}, 2);
    joined = build_activation(builder, activation, build_batchnorm(builder, name_of("bn"), joined));
    return build_unit(builder, name_of("cv4"), joined, filters, 1);
}

const Block block_c3 = {"c3", 1, 1, true, build_c3};
const Block block_csp = {"csp", 1, 1, true, build_csp};
