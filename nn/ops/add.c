#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

static void gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int dy = backward_take(backward, node.outputs[0]);
    for (int i = 0; i < node.input_count; i++)
        backward_give(backward, node.inputs[i], dy);
}

static float constant(const Graph *graph, const Node *node, const float *values, int channel, const float *inputs) {
    (void)graph, (void)values, (void)channel;
    float sum = 0;
    for (int i = 0; i < node->input_count; i++)
        sum += inputs[i];
    return sum;
}

static Value write_onnx(Exporter *exporter, const Node *node) {
    Value sum = exported_input(exporter, node, 0);
    for (int i = 1; i < node->input_count; i++)
        sum = emit_binary(exporter, "Add", sum, exported_input(exporter, node, i));
    return sum;
}

const Op op_add = {.name = "add",
                   .shape = shape_like_inputs,
                   .gradient = gradient,
                   .channels = CHANNELS_SHARED,
                   .constant = constant,
                   .write_onnx = write_onnx};
