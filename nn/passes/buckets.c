// Weights lie in the order of their layers, so the backward pass finishes their gradients from the end of the store.
// Most values belong to the late layers and most time to the early ones, which hides nearly all of the exchange.
#include "base/memory.h"
#include "nn/passes/passes.h"

enum { BUCKETS = 16 }; // smaller ones would leave less to wait for at the end, but use a link less well

// The node after which nothing writes the gradient at `offset` or at any later one before `end`.
static int last_writer(const Graph *graph, size_t offset, size_t end) {
    for (int index = graph->node_count - 1; index >= 0 && graph->nodes[index].backward; index--) {
        const Node *node = &graph->nodes[index];
        for (int i = 0; i < node->parameter_count; i++) {
            size_t place = graph->parameters[node->parameters[i]].offset;
            if (place >= offset && place < end)
                return index;
        }
    }
    return graph->node_count - 2; // no head depends on them; the optimiser stays last
}

static void add_bucket(Graph *graph, int first, size_t end) {
    size_t offset = graph->parameters[first].offset;
    Node sum = {.kind = OP_SUM_GRADIENTS,
                .name = "sum gradients",
                .backward = true,
                .attributes = {.size = (int)(end - offset)},
                .parameter_count = 1,
                .parameters = {first}};
    graph_insert_node(graph, last_writer(graph, offset, end) + 1, sum);
}

void sum_gradients_in_buckets(Graph *graph, const Context *context) {
    size_t weights = context->group_ends[GROUP_WEIGHTS], end = weights;
    int vectors = NONE;
    for (int i = graph->parameter_count - 1; i >= 0; i--) {
        const Parameter *parameter = &graph->parameters[i];
        if (!parameter_is_trained(parameter) || !shape_count(parameter->shape))
            continue;
        if (parameter->offset == weights) {
            vectors = i;
        } else if (parameter->offset < end &&
                   (parameter->offset == 0 || end - parameter->offset >= weights / BUCKETS)) {
            add_bucket(graph, i, end);
            end = parameter->offset;
        }
    }
    if (vectors != NONE)
        add_bucket(graph, vectors, context->group_ends[TRAINED_GROUPS - 1]);
}
