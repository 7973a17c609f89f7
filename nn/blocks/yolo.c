#include "base/memory.h"
#include "nn/blocks/blocks.h"

static void read_anchors(Builder *builder, Heads *heads) {
    int count = 0, levels = heads->level_count;
    if (!cfg_numbers(builder->section, "anchors", heads->anchors, 2 * levels * MOST_ANCHORS, &count, builder->error))
        builder->failed = true;
    if (!count || count % (2 * levels))
        builder_fail(builder,
                     "anchors= needs as many width,height pairs for each of the %d layers in from=, but has "
                     "%d numbers",
                     levels, count);
    for (int i = 0; i < count; i++)
        if (heads->anchors[i] <= 0 || heads->anchors[i] > 1e5f)
            builder_fail(builder, "anchors= are sizes in pixels, and %g is not one", heads->anchors[i]);
    heads->anchor_count = count / (2 * levels);
}

static int build(Builder *builder) {
    Graph *graph = builder->graph;
    Heads *heads = &graph->heads;
    heads->level_count = builder->input_count;
    read_anchors(builder, heads);
    for (int level = 0; level < heads->level_count && !builder->failed; level++) {
        int x = builder->inputs[level];
        heads->strides[level] = stride_of(builder, x);
        if (level && heads->strides[level] <= heads->strides[level - 1])
            builder_fail(builder, "from= must go from the finest layer to the coarsest");
        Attributes attributes = {.size = 1, .stride = 1, .precise = true};
        int filters = heads->anchor_count * (BOX_FIELDS + heads->class_count);
        graph->outputs[level] = build_conv(builder, name_of("m.%d", level), x, filters, attributes, true);
    }
    return NONE;
}

const Block block_yolo = {"yolo", 1, MOST_LEVELS, false, build};
