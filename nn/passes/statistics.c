#include "nn/passes/passes.h"

void use_batch_statistics(Graph *graph, float momentum) {
    for (Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++) {
        if (node->kind != OP_BATCHNORM)
            continue;
        node->attributes.batch_statistics = true;
        if (momentum > 0)
            node->attributes.momentum = momentum;
        node->outputs[node->output_count++] = graph_add_tensor(graph, (Shape){0}, TYPE_F32);
    }
}
