// Reducing a map to a summary and broadcasting one over a map, each the gradient of the other.
#include "nn/math/summary.h"
#include "nn/ops/exporter.h"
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

static Value write_turned(Exporter *exporter, Value x) {
    return emit_transpose(exporter, x, NUMBERS(0, 1, 3, 2));
}

static Value write_reduce(Exporter *exporter, const Node *node) {
    Attributes summary = node->attributes;
    Shape map = INPUT(exporter->graph, node, 0)->shape;
    Value x = exported_input(exporter, node, 0), parts[2] = {0};
    if (!summary.rows && !summary.columns)
        return emit_unary(exporter, "GlobalAveragePool", x);
    int count = 0;
    if (summary.rows)
        parts[count++] = write_turned(exporter, emit(exporter, (Operator){"ReduceMean", {x}, {WITH_LIST("axes", 3)}}));
    if (summary.columns)
        parts[count++] = emit(exporter, (Operator){"ReduceMean", {x}, {WITH_LIST("axes", 2)}});
    return count == 2 ? emit_concat(exporter, parts, 2, 3)
                      : emit_pad(exporter, parts[0], 0, summary.rows ? 0 : map.height, 0, summary.rows ? map.width : 0);
}

static Value write_broadcast(Exporter *exporter, const Node *node) {
    Attributes summary = node->attributes;
    Shape map = INPUT(exporter->graph, node, 1)->shape;
    Value strip = exported_input(exporter, node, 0), gate = strip;
    if (summary.rows)
        gate = write_turned(exporter, emit_slice(exporter, strip, 3, 0, map.height, 1));
    if (summary.columns) {
        Value columns = emit_slice(exporter, strip, 3, map.height, map.height + map.width, 1);
        gate = summary.rows ? emit_binary(exporter, "Add", gate, columns) : columns;
    }
    return emit_binary(exporter, "Mul", exported_input(exporter, node, 1), gate);
}

const Op op_reduce = {.name = "reduce",
                      .shape = reduce_shape,
                      .gradient = reduce_gradient,
                      .channels = CHANNELS_SHARED,
                      .constant = constant_unchanged,
                      .write_onnx = write_reduce}; // a model's reductions are means

const Op op_broadcast = {.name = "broadcast",
                         .shape = broadcast_shape,
                         .gradient = broadcast_gradient,
                         .channels = CHANNELS_SHARED,
                         .constant = product,
                         .write_onnx = write_broadcast};
