// Reducing a map to a summary and broadcasting one over a map, each the gradient of the other.
#include "nn/math/summary.h"
#include "nn/ops/op.h"
#include "nn/passes/differentiate.h"

static bool reduce_shape(Graph *graph, const Node *node, Error *error) {
    (void)error;
    OUTPUT(graph, node, 0)->shape = summary_shape(node->attributes, INPUT(graph, node, 0)->shape);
    return true;
}

// In a model, a reduction has no factor.
static void reduce_gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int dy = backward_take(backward, node.outputs[0]);
    if (backward->wanted[node.inputs[0]])
        backward_append(backward, node, OP_BROADCAST, &dy, 1, node.inputs[0]);
}

// In a model, a broadcast has a factor: the map that the summary gates.
static bool broadcast_shape(Graph *graph, const Node *node, Error *error) {
    Shape gate = INPUT(graph, node, 0)->shape, map = INPUT(graph, node, 1)->shape;
    OUTPUT(graph, node, 0)->shape = map;
    return gate.channels == map.channels ||
           FAIL(error, "a gate of %d channels cannot scale %d; give both one width", gate.channels, map.channels);
}

static void broadcast_gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int gate = node.inputs[0], x = node.inputs[1], dy = backward_take(backward, node.outputs[0]);
    if (backward->wanted[gate])
        backward_append(backward, node, OP_REDUCE, (int[]){dy, x}, 2, gate);
    if (backward->wanted[x])
        backward_append(backward, node, OP_BROADCAST, (int[]){gate, dy}, 2, x);
}

static float product(const Graph *graph, const Node *node, const float *values, int channel, const float *inputs) {
    (void)graph, (void)node, (void)values, (void)channel;
    return inputs[0] * inputs[1];
}

const Op op_reduce = {.name = "reduce",
                      .shape = reduce_shape,
                      .gradient = reduce_gradient,
                      .channels = CHANNELS_SHARED,
                      .constant = constant_unchanged}; // a model's reductions are means

const Op op_broadcast = {.name = "broadcast",
                         .shape = broadcast_shape,
                         .gradient = broadcast_gradient,
                         .channels = CHANNELS_SHARED,
                         .constant = product};
