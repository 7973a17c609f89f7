// The first half of a deformable convolution. Only the deform pass makes it, after shapes are settled.
#include "nn/ops/op.h"
#include "nn/passes/differentiate.h"

static void gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int x = node.inputs[0], offsets = node.inputs[1], dy = backward_take(backward, node.outputs[0]);
    int place = backward_append(backward, node, OP_SAMPLE_GRADIENT, (int[]){dy, x, offsets}, 3, offsets);
    if (backward->wanted[x])
        backward_add_output(backward, place, x);
}

const Op op_sample = {.name = "sample", .gradient = gradient};
