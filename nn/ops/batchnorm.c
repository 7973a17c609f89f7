#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

#include <math.h>

static bool shape(Graph *graph, const Node *node, Error *error) {
    if (node->attributes.batch_statistics) {
        Tensor *saved = OUTPUT(graph, node, 1);
        saved->shape = (Shape){1, 1, 2, INPUT(graph, node, 0)->shape.channels};
        saved->type = saved->type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    }
    return shape_like_inputs(graph, node, error);
}

static void gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int x = node.inputs[0], dy = backward_take(backward, node.outputs[0]);
    if (node.input_count > 1)
        backward_give(backward, node.inputs[1], dy);
    if (!backward->wanted[x] && !backward_trains(backward, &node))
        return;
    if (node.attributes.batch_statistics)
        backward_append(backward, node, OP_BATCHNORM_GRADIENT, (int[]){x, node.outputs[1], dy}, 3, x);
    else
        backward_append(backward, node, OP_BATCHNORM_GRADIENT, (int[]){x, dy}, 2, x);
}

static float constant(const Graph *graph, const Node *node, const float *values, int channel, const float *inputs) {
    float own[MOST_PARAMETERS];
    for (int i = 0; i < MOST_PARAMETERS; i++)
        own[i] = values[PARAMETER(graph, node, i)->offset + channel];
    return own[NORM_GAMMA] * (inputs[0] - own[NORM_MEAN]) / sqrtf(own[NORM_VARIANCE] + node->attributes.epsilon) +
           own[NORM_BETA];
}

// For one that no convolution can absorb. ONNX takes the parameters in our order.
static Value write_onnx(Exporter *exporter, const Node *node) {
    Operator norm = {
        "BatchNormalization", {exported_input(exporter, node, 0)}, {WITH_REAL("epsilon", node->attributes.epsilon)}};
    return emit_with_parameters(exporter, norm, node);
}

const Op op_batchnorm = {.name = "batchnorm",
                         .shape = shape,
                         .gradient = gradient,
                         .channels = CHANNELS_SHARED,
                         .constant = constant,
                         .write_onnx = write_onnx};
