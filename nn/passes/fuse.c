#include "nn/passes/passes.h"

// A BN or an activation that has not yet taken a residual.
static bool is_open(const Node *node) {
    return (node->kind == OP_BATCHNORM || node->kind == OP_ACTIVATION) && node->input_count == 1;
}

static bool absorb(Node *node, const Node *reader) {
    if (reader->kind == OP_ADD && reader->input_count == 2)
        node->inputs[node->input_count++] = reader->inputs[reader->inputs[0] == node->outputs[0]];
    else if (is_open(reader) && !reader->parameter_count && node->attributes.activation == ACTIVATION_LINEAR)
        node->attributes.activation = reader->attributes.activation;
    else
        return false;
    node->outputs[0] = reader->outputs[0];
    return true;
}

// The fused node takes its reader's place, where a residual is sure to be ready.
void fuse_pointwise(Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        Node node = graph->nodes[i];
        int reader = is_open(&node) ? graph_sole_reader(graph, node.outputs[0]) : NONE;
        if (reader != NONE && absorb(&node, &graph->nodes[reader])) {
            graph->nodes[reader] = node;
            graph_remove_node(graph, i--);
        }
    }
}

void fuse_into_convs(Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        Node conv = graph->nodes[i];
        bool open = conv.kind == OP_CONV && conv.input_count == 1 && conv.attributes.activation == ACTIVATION_LINEAR;
        int index = open ? graph_sole_reader(graph, conv.outputs[0]) : NONE;
        if (index == NONE)
            continue;
        const Node *reader = &graph->nodes[index];
        if (reader->kind != OP_ACTIVATION || reader->inputs[0] != conv.outputs[0] ||
            conv.parameter_count + reader->parameter_count > 2)
            continue;
        if (reader->parameter_count)
            conv.parameters[conv.parameter_count++] = reader->parameters[0];
        if (reader->input_count > 1)
            conv.inputs[conv.input_count++] = reader->inputs[1];
        conv.attributes.activation = reader->attributes.activation;
        conv.outputs[0] = reader->outputs[0];
        graph->nodes[index] = conv;
        graph_remove_node(graph, i--);
    }
}

void fuse_gradient_sums(Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const Node *sum = &graph->nodes[i];
        if (!sum->backward || sum->kind != OP_ADD || sum->input_count > MOST_SUMMED_GRADIENTS)
            continue;
        int index = graph_sole_reader(graph, sum->outputs[0]);
        Node *reader = index == NONE ? NULL : &graph->nodes[index];
        if (!reader || (reader->kind != OP_BATCHNORM_GRADIENT && reader->kind != OP_ACTIVATION_GRADIENT))
            continue;
        reader->input_count--;
        for (int j = 0; j < sum->input_count; j++)
            reader->inputs[reader->input_count++] = sum->inputs[j];
        graph_remove_node(graph, i--);
    }
}
