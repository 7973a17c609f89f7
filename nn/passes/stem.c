// Three input channels leave most of a vector or a tensor core idle; twelve do not.
#include "base/memory.h"
#include "nn/ops/op.h"
#include "nn/passes/passes.h"

void gather_stem(Graph *graph) {
    Node *pixels = &graph->nodes[0];
    int reader = graph_sole_reader(graph, pixels->outputs[0]);
    if (reader == NONE || graph->nodes[reader].kind != OP_CONV)
        return;
    Node *conv = &graph->nodes[reader];
    Attributes *window = &conv->attributes;
    if (window->stride != 2 || window->size % 2 || window->pad % 2)
        return;
    Parameter *weight = PARAMETER(graph, conv, CONV_WEIGHT);
    int size = window->size, half = size / 2, *origin = NEW(int, shape_count(weight->shape));
    const int *old = weight->origin;
    for (int filter = 0; filter < weight->shape.batch; filter++)
        for (int row = 0; row < size; row++)
            for (int column = 0; column < size; column++)
                for (int colour = 0; colour < 3; colour++) {
                    int tap = (filter * half + row / 2) * half + column / 2;
                    origin[tap * 12 + (row % 2 * 2 + column % 2) * 3 + colour] = *old++;
                }
    free(weight->origin);
    weight->origin = origin;
    weight->shape = (Shape){weight->shape.batch, half, half, 12};
    window->size = half;
    window->stride = 1;
    window->pad /= 2;
    pixels->attributes = (Attributes){.size = 12, .stride = 2};
}
