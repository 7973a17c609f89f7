#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

static bool shape(Graph *graph, const Node *node, Error *error) {
    Shape in = INPUT(graph, node, 0)->shape;
    int factor = node->attributes.stride;
    OUTPUT(graph, node, 0)->shape = (Shape){in.batch, in.height * factor, in.width * factor, in.channels};
    return in.height * factor <= graph->tensors[graph->input].shape.height ||
           FAIL(error, "upsampling by %d would make a map larger than the input", factor);
}

static void gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int dy = backward_take(backward, node.outputs[0]);
    if (backward->wanted[node.inputs[0]])
        backward_append(backward, node, OP_UPSAMPLE_GRADIENT, &dy, 1, node.inputs[0]);
}

// Resize needs a region of interest, though it is empty.
static Value write_onnx(Exporter *exporter, const Node *node) {
    const float factor = (float)node->attributes.stride, factors[] = {1, 1, factor, factor};
    Value region = exporter->add_constant(exporter, NULL, ELEMENT_F32, NUMBERS(0), factors);
    Value scales = exporter->add_constant(exporter, NULL, ELEMENT_F32, NUMBERS(4), factors);
    return emit(exporter, (Operator){"Resize",
                                     {exported_input(exporter, node, 0), region, scales},
                                     {WITH_WORD("mode", "nearest"), WITH_WORD("nearest_mode", "floor"),
                                      WITH_WORD("coordinate_transformation_mode", "asymmetric")}});
}

const Op op_upsample = {.name = "upsample",
                        .shape = shape,
                        .gradient = gradient,
                        .channels = CHANNELS_SHARED,
                        .constant = constant_unchanged,
                        .write_onnx = write_onnx};
