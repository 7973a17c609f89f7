// One wide convolution reads the shared input once, and leaves one input gradient where there were two to add.
#include "base/memory.h"
#include "nn/ops/op.h"
#include "nn/passes/passes.h"

#include <string.h>

static bool reaches_a_head(const Graph *graph, int index) {
    bool *reached = NEW(bool, graph->tensor_count), found = false;
    reached[graph->nodes[index].outputs[0]] = true;
    for (const Node *node = graph->nodes + index; node != graph->nodes + graph->node_count; node++)
        for (int i = 0; i < node->input_count; i++)
            for (int j = 0; j < node->output_count; j++)
                reached[node->outputs[j]] |= reached[node->inputs[i]];
    for (int level = 0; level < graph->heads.level_count; level++)
        found |= reached[graph->outputs[level]];
    free(reached);
    return found;
}

static bool is_bare_conv(const Node *node) {
    return node->kind == OP_CONV && node->input_count == 1 && node->parameter_count == 1 &&
           node->attributes.activation == ACTIVATION_LINEAR;
}

static bool are_siblings(const Graph *graph, int first, int second) {
    const Node *a = &graph->nodes[first], *b = &graph->nodes[second];
    return is_bare_conv(a) && is_bare_conv(b) && a->inputs[0] == b->inputs[0] &&
           a->attributes.size == b->attributes.size && a->attributes.stride == b->attributes.stride &&
           a->attributes.pad == b->attributes.pad &&
           PARAMETER(graph, a, CONV_WEIGHT)->frozen == PARAMETER(graph, b, CONV_WEIGHT)->frozen &&
           reaches_a_head(graph, first) && reaches_a_head(graph, second);
}

static void append_filters(Parameter *weight, Parameter *other) {
    size_t count = shape_count(weight->shape), added = shape_count(other->shape);
    int *origin = NEW(int, count + added);
    memcpy(origin, weight->origin, count * sizeof(int));
    memcpy(origin + count, other->origin, added * sizeof(int));
    free(weight->origin);
    weight->origin = origin;
    weight->shape.batch += other->shape.batch;
    other->shape.batch = 0;
}

static void merge(Graph *graph, int first, int second) {
    Node *conv = &graph->nodes[first], *other = &graph->nodes[second];
    append_filters(PARAMETER(graph, conv, CONV_WEIGHT), PARAMETER(graph, other, CONV_WEIGHT));
    Tensor whole = *OUTPUT(graph, conv, 0);
    whole.shape.channels += OUTPUT(graph, other, 0)->shape.channels;
    Node split = {
        .kind = OP_SPLIT, .input_count = 1, .output_count = 2, .outputs = {conv->outputs[0], other->outputs[0]}};
    memcpy(split.name, conv->name, NAME_SIZE);
    split.inputs[0] = conv->outputs[0] = graph_add_tensor(graph, whole.shape, whole.type);
    graph_remove_node(graph, second);
    graph_insert_node(graph, first + 1, split);
}

void merge_siblings(Graph *graph) {
    for (int first = 0; first < graph->node_count; first++)
        for (int second = first + 1; second < graph->node_count; second++)
            if (are_siblings(graph, first, second))
                merge(graph, first, second);
}
