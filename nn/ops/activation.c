#include "nn/math/activation.h"
#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

static void gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int x = node.inputs[0], dy = backward_take(backward, node.outputs[0]);
    if (node.input_count > 1)
        backward_give(backward, node.inputs[1], dy);
    if (node.attributes.activation == ACTIVATION_LINEAR)
        backward_give(backward, x, dy);
    else if (backward->wanted[x])
        backward_append(backward, node, OP_ACTIVATION_GRADIENT, (int[]){x, dy}, 2, x);
}

static float constant(const Graph *graph, const Node *node, const float *values, int channel, const float *inputs) {
    (void)graph, (void)values, (void)channel;
    return activate(node->attributes.activation, inputs[0]);
}

// Opset 12 has no operator for the gated ones. Runtimes know them in these spellings, and fuse them.
static Value write_onnx(Exporter *exporter, const Node *node) {
    Value x = exported_input(exporter, node, 0);
    switch (node->attributes.activation) {
    case ACTIVATION_SILU:
        return emit_binary(exporter, "Mul", x, emit_unary(exporter, "Sigmoid", x));
    case ACTIVATION_RELU:
        return emit_unary(exporter, "Relu", x);
    case ACTIVATION_LEAKY:
        return emit(exporter, (Operator){"LeakyRelu", {x}, {WITH_REAL("alpha", 0.1f)}});
    case ACTIVATION_HARDSWISH:
        return emit_binary(
            exporter, "Mul", x,
            emit(exporter, (Operator){"HardSigmoid", {x}, {WITH_REAL("alpha", 1.0f / 6), WITH_REAL("beta", 0.5f)}}));
    case ACTIVATION_SIGMOID:
        return emit_unary(exporter, "Sigmoid", x);
    case ACTIVATION_MISH:
        return emit_binary(exporter, "Mul", x, emit_unary(exporter, "Tanh", emit_unary(exporter, "Softplus", x)));
    case ACTIVATION_LINEAR:
    case ACTIVATION_COUNT:
        break;
    }
    return x;
}

const Op op_activation = {.name = "activation",
                          .shape = shape_like_inputs,
                          .gradient = gradient,
                          .channels = CHANNELS_SHARED,
                          .constant = constant,
                          .write_onnx = write_onnx};
