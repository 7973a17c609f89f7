#include "nn/ops/op.h"

static bool shape(Graph *graph, const Node *node, Error *error) {
    Shape in = INPUT(graph, node, 0)->shape;
    int block = node->attributes.stride;
    OUTPUT(graph, node, 0)->shape = (Shape){in.batch, in.height / block, in.width / block, node->attributes.size};
    return (in.height % block == 0 && in.width % block == 0) || FAIL(error, "the sides must be multiples of %d", block);
}

const Op op_pixels = {.name = "pixels", .shape = shape, .channels = CHANNELS_PINNED};
