#include "base/memory.h"
#include "nn/passes/passes.h"

static bool has_effects(const Node *node) {
    return !node->output_count || node->kind == OP_LOSS || node->attributes.batch_statistics;
}

void drop_dead_nodes(Graph *graph) {
    bool *needed = NEW(bool, graph->tensor_count);
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = &graph->nodes[index];
        bool alive = has_effects(node);
        for (int i = 0; i < node->output_count; i++)
            alive |= needed[node->outputs[i]] || graph->tensors[node->outputs[i]].kept;
        for (int i = 0; alive && i < node->input_count; i++)
            needed[node->inputs[i]] = true;
        if (!alive)
            graph_remove_node(graph, index);
    }
    free(needed);
}
