#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

static bool shape(Graph *graph, const Node *node, Error *error) {
    Tensor *output = OUTPUT(graph, node, 0);
    if (!shape_of_window(graph, node, error))
        return false;
    output->shape.channels = PARAMETER(graph, node, CONV_WEIGHT)->shape.batch;
    if (node->attributes.precise && output->type != TYPE_F64)
        output->type = TYPE_F32;
    return true;
}

// The input's gradient comes last, so that it is still in the cache when the next node reads it.
static void gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int x = node.inputs[0], dy = backward_take(backward, node.outputs[0]);
    bool depthwise = node.kind == OP_DEPTHWISE;
    if (backward_trains(backward, &node))
        backward_append(backward, node, depthwise ? OP_DEPTHWISE_WEIGHT_GRADIENT : OP_CONV_WEIGHT_GRADIENT,
                        (int[]){dy, x}, 2, NONE);
    node.parameter_count = 1;
    if (backward->wanted[x])
        backward_append(backward, node, depthwise ? OP_DEPTHWISE_INPUT_GRADIENT : OP_CONV_INPUT_GRADIENT, &dy, 1, x);
}

static double flops(const Graph *graph, const Node *node) {
    const Tensor *y =
        node->kind == OP_CONV || node->kind == OP_DEPTHWISE ? OUTPUT(graph, node, 0) : INPUT(graph, node, 0);
    return 2.0 * (double)shape_rows(y->shape) * (double)shape_count(PARAMETER(graph, node, CONV_WEIGHT)->shape);
}

// Away from the padding.
static float depthwise_constant(const Graph *graph, const Node *node, const float *values, int channel,
                                const float *inputs) {
    const Parameter *weight = PARAMETER(graph, node, CONV_WEIGHT);
    float sum = node->parameter_count > 1 ? values[PARAMETER(graph, node, CONV_BIAS)->offset + channel] : 0;
    for (size_t tap = 0; tap < shape_rows(weight->shape); tap++)
        sum += inputs[0] * values[weight->offset + tap * weight->shape.channels + channel];
    return sum;
}

static Value write_onnx(Exporter *exporter, const Node *node) {
    Operator conv = window_operator(exporter, node, "Conv");
    int groups = node->kind == OP_DEPTHWISE ? INPUT(exporter->graph, node, 0)->shape.channels : 1;
    conv.settings[MOST_SETTINGS - 1] = WITH_INTEGER("group", groups);
    return emit_with_parameters(exporter, conv, node);
}

const Op op_conv = {.name = "conv",
                    .shape = shape,
                    .gradient = gradient,
                    .channels = CHANNELS_STARTED,
                    .flops = flops,
                    .write_onnx = write_onnx};
const Op op_conv_input_gradient = {.name = "conv input gradient", .flops = flops};
const Op op_conv_weight_gradient = {.name = "conv weight gradient", .flops = flops};

const Op op_depthwise = {.name = "depthwise",
                         .shape = shape_of_window,
                         .gradient = gradient,
                         .channels = CHANNELS_SHARED,
                         .constant = depthwise_constant,
                         .flops = flops,
                         .write_onnx = write_onnx};
const Op op_depthwise_input_gradient = {.name = "depthwise input gradient", .flops = flops};
const Op op_depthwise_weight_gradient = {.name = "depthwise weight gradient", .flops = flops};
