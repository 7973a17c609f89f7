#include "nn/passes/differentiate.h"

#include "base/memory.h"

#include <string.h>

bool backward_trains(const Backward *backward, const Node *node) {
    for (int i = 0; backward->training && i < node->parameter_count; i++)
        if (parameter_is_trained(PARAMETER(backward->graph, node, i)))
            return true;
    return false;
}

void backward_add_output(Backward *backward, int place, int of) {
    Graph *graph = backward->graph;
    int gradient = graph_add_tensor(graph, graph->tensors[of].shape, backward->precision);
    graph->nodes[place].outputs[graph->nodes[place].output_count++] = gradient;
    backward_give(backward, of, gradient);
}

int backward_append(Backward *backward, Node forward, OpKind kind, const int *inputs, int count, int of) {
    Node node = forward;
    node.kind = kind;
    node.backward = true;
    node.input_count = count;
    node.output_count = 0;
    memcpy(node.inputs, inputs, count * sizeof *inputs);
    int place = graph_insert_node(backward->graph, backward->graph->node_count, node);
    if (of != NONE)
        backward_add_output(backward, place, of);
    return place;
}

int backward_take(Backward *backward, int tensor) {
    Terms *terms = &backward->terms[tensor], parts = *terms;
    if (parts.count > 1) {
        Node named = {0};
        memcpy(named.name, backward->graph->nodes[graph_producer(backward->graph, tensor)].name, NAME_SIZE);
        terms->count = 0;
        backward_append(backward, named, OP_ADD, parts.tensors, parts.count, tensor);
    }
    return terms->count ? terms->tensors[0] : NONE;
}

void backward_give(Backward *backward, int tensor, int gradient) {
    Terms *terms = &backward->terms[tensor];
    if (!backward->wanted[tensor])
        return;
    if (terms->count == MOST_OPERANDS)
        backward_take(backward, tensor);
    terms->tensors[terms->count++] = gradient;
}

static void mark_wanted(Backward *backward) {
    const Graph *graph = backward->graph;
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++) {
        bool wanted = backward_trains(backward, node);
        for (int i = 0; i < node->input_count; i++)
            wanted |= backward->wanted[node->inputs[i]];
        for (int i = 0; i < node->output_count; i++)
            backward->wanted[node->outputs[i]] |= wanted;
    }
}

static bool has_gradient(const Backward *backward, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (backward->terms[node->outputs[i]].count)
            return true;
    return false;
}

void differentiate(Graph *graph, Type precision, bool training, const int *seeds, const int *watched, int watched_count,
                   int *gradients) {
    Backward backward = {graph, precision, training, NEW(bool, graph->tensor_count), NEW(Terms, graph->tensor_count)};
    for (int i = 0; i < watched_count; i++)
        backward.wanted[watched[i]] = true;
    mark_wanted(&backward);
    for (int level = 0; level < graph->heads.level_count; level++)
        backward_give(&backward, graph->outputs[level], seeds[level]);
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = &graph->nodes[index];
        if (op_of(node->kind)->gradient && has_gradient(&backward, node))
            op_of(node->kind)->gradient(&backward, index);
    }
    for (int i = 0; i < watched_count; i++)
        gradients[i] = backward_take(&backward, watched[i]);
    free(backward.wanted);
    free(backward.terms);
}
