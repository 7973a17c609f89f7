#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

static void gradient(Backward *backward, int index) {
    Graph *graph = backward->graph;
    Node node = graph->nodes[index];
    if (!backward->wanted[node.inputs[0]])
        return;
    int winner = graph_add_tensor(graph, OUTPUT(graph, &node, 0)->shape, TYPE_U8);
    graph->nodes[index].outputs[graph->nodes[index].output_count++] = winner;
    int dy = backward_take(backward, node.outputs[0]);
    backward_append(backward, node, OP_MAXPOOL_GRADIENT, (int[]){dy, winner}, 2, node.inputs[0]);
}

static Value write_onnx(Exporter *exporter, const Node *node) {
    return emit(exporter, window_operator(exporter, node, "MaxPool"));
}

const Op op_maxpool = {.name = "maxpool",
                       .shape = shape_of_window,
                       .gradient = gradient,
                       .channels = CHANNELS_SHARED,
                       .constant = constant_unchanged,
                       .write_onnx = write_onnx};
