#include "nn/math/activation.h"
#include "nn/ops/op.h"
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

const Op op_activation = {.name = "activation",
                          .shape = shape_like_inputs,
                          .gradient = gradient,
                          .channels = CHANNELS_SHARED,
                          .constant = constant};
