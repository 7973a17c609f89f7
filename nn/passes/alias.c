#include "nn/passes/passes.h"

#include <string.h>

static bool is_slicing(const Node *node) {
    return node->kind == OP_CONCAT || node->kind == OP_SPLIT;
}

static bool can_be_slice(const Graph *graph, const Device *device, int tensor) {
    if (graph->tensors[tensor].kept || graph->tensors[tensor].parent != NONE)
        return false;
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++)
        if ((node_reads(node, tensor) || node_writes(node, tensor)) && !is_slicing(node) &&
            !device->takes_row_stride(node->kind))
            return false;
    return true;
}

static void replace_node(Graph *graph, const Device *device, bool views, int place) {
    Node node = graph->nodes[place];
    bool joins = node.kind == OP_CONCAT;
    const int *parts = joins ? node.inputs : node.outputs;
    int whole = joins ? node.outputs[0] : node.inputs[0], count = joins ? node.input_count : node.output_count;
    graph_remove_node(graph, place);
    for (int i = 0, channel = 0; i < count; i++) {
        int slice = parts[i];
        if (!views || !can_be_slice(graph, device, slice)) {
            slice = graph_add_tensor(graph, graph->tensors[slice].shape, graph->tensors[slice].type);
            Node copy = {.kind = OP_ADD,
                         .backward = node.backward,
                         .input_count = 1,
                         .output_count = 1,
                         .inputs = {joins ? parts[i] : slice},
                         .outputs = {joins ? slice : parts[i]}};
            memcpy(copy.name, node.name, NAME_SIZE);
            graph_insert_node(graph, place, copy);
        }
        graph->tensors[slice].parent = whole;
        graph->tensors[slice].channel = channel;
        channel += graph->tensors[slice].shape.channels;
    }
}

void alias_slices(Graph *graph, const Device *device, bool views) {
    for (int place = 0; place < graph->node_count;) {
        if (is_slicing(&graph->nodes[place]))
            replace_node(graph, device, views, place);
        else
            place++;
    }
}

int tensor_root(const Graph *graph, int tensor, int *channel) {
    for (*channel = 0; graph->tensors[tensor].parent != NONE; tensor = graph->tensors[tensor].parent)
        *channel += graph->tensors[tensor].channel;
    return tensor;
}
