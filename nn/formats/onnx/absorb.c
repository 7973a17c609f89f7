// The engine's fold pass keeps the model's layout, and so leaves the BN of a depthwise convolution, of groups and of a
// CSP's concat to a kernel. A file has no layout to keep.
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/onnx/parts.h"

#include <math.h>
#include <string.h>

static bool can_absorb(const Graph *graph, int tensor) {
    if (graph_sole_reader(graph, tensor) == NONE)
        return false;
    const Node *node = &graph->nodes[graph_producer(graph, tensor)];
    if (node->kind != OP_CONCAT)
        return node->kind == OP_CONV || node->kind == OP_DEPTHWISE;
    for (int i = 0; i < node->input_count; i++)
        if (!can_absorb(graph, node->inputs[i]))
            return false;
    return true;
}

// The values already have room for it, and are zero there.
static void give_bias(Graph *graph, Node *conv, int filters) {
    char *name = text_format("%s.bias", conv->name);
    conv->parameters[conv->parameter_count++] = graph_add_parameter(graph, name, ROLE_BIAS, (Shape){1, 1, 1, filters});
    free(name);
}

// The tensor is the BN's channels from `first` on.
static void absorb(Graph *graph, float *values, const Node *norm, int tensor, int first) {
    Node *node = &graph->nodes[graph_producer(graph, tensor)];
    if (node->kind == OP_CONCAT) {
        for (int i = 0; i < node->input_count; first += INPUT(graph, node, i++)->shape.channels)
            absorb(graph, values, norm, node->inputs[i], first);
        return;
    }
    int filters = graph->tensors[tensor].shape.channels;
    if (node->parameter_count == 1)
        give_bias(graph, node, filters);
    const Parameter *weight = PARAMETER(graph, node, CONV_WEIGHT);
    size_t length = shape_count(weight->shape) / filters;
    size_t filter_step = node->kind == OP_CONV ? length : 1, tap_step = node->kind == OP_CONV ? 1 : filters;
    const float *gammas = values + PARAMETER(graph, norm, NORM_GAMMA)->offset + first;
    const float *variances = values + PARAMETER(graph, norm, NORM_VARIANCE)->offset + first;
    float *biases = values + PARAMETER(graph, node, CONV_BIAS)->offset;
    for (int filter = 0; filter < filters; filter++) {
        float scale = gammas[filter] / sqrtf(variances[filter] + norm->attributes.epsilon);
        for (size_t tap = 0; tap < length; tap++)
            values[weight->offset + filter * filter_step + tap * tap_step] *= scale;
        biases[filter] = op_of(OP_BATCHNORM)->constant(graph, norm, values, first + filter, &biases[filter]);
    }
}

void absorb_batchnorms(Model *model) {
    Graph *graph = &model->graph;
    size_t room = graph->value_count;
    for (const Parameter *parameter = graph->parameters; parameter != graph->parameters + graph->parameter_count;
         parameter++)
        room += parameter->role == ROLE_GAMMA ? shape_count(parameter->shape) : 0;
    float *values = memcpy(NEW(float, room), model->values, graph->value_count * sizeof(float));
    free(model->values);
    model->values = values;
    for (Node *norm = graph->nodes; norm != graph->nodes + graph->node_count; norm++) {
        if (norm->kind != OP_BATCHNORM || !can_absorb(graph, norm->inputs[0]))
            continue;
        absorb(graph, values, norm, norm->inputs[0], 0);
        norm->kind = OP_ACTIVATION;
        norm->parameter_count = 0;
    }
}
