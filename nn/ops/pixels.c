#include "nn/ops/exporter.h"

static bool shape(Graph *graph, const Node *node, Error *error) {
    Shape in = INPUT(graph, node, 0)->shape;
    int block = node->attributes.stride;
    OUTPUT(graph, node, 0)->shape = (Shape){in.batch, in.height / block, in.width / block, node->attributes.size};
    return (in.height % block == 0 && in.width % block == 0) || FAIL(error, "the sides must be multiples of %d", block);
}

// The file's input is float32, and already runs from 0 to 1.
static Value write_onnx(Exporter *exporter, const Node *node) {
    Value images = exported_input(exporter, node, 0);
    return exporter->element == ELEMENT_F32 ? images : emit_cast(exporter, images, exporter->element);
}

const Op op_pixels = {.name = "pixels", .shape = shape, .channels = CHANNELS_PINNED, .write_onnx = write_onnx};
