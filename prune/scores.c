#include "prune/scores.h"

#include "base/memory.h"
#include "prune/channels.h"

#include <math.h>

float *scores_of_gamma(const Model *model) {
    float *scores = NEW(float, model->graph.value_count);
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *gamma = &model->graph.parameters[i];
        for (int channel = 0; gamma->role == ROLE_GAMMA && channel < gamma->shape.channels; channel++)
            scores[gamma->offset + channel] = fabsf(model->values[gamma->offset + channel]);
    }
    return scores;
}

// 1 where the BN follows no single convolution.
static double filter_length(const Model *model, const Node *before, int filter) {
    if (before->kind != OP_CONV)
        return 1;
    const Parameter *weight = &model->graph.parameters[before->parameters[CONV_WEIGHT]];
    size_t length = shape_count(weight->shape) / weight->shape.batch;
    const float *taps = model->values + weight->offset + filter * length;
    double squares = 0;
    for (size_t i = 0; i < length; i++)
        squares += (double)taps[i] * taps[i];
    return sqrt(squares);
}

float *scores_of_magnitude(const Model *model) {
    const Graph *graph = &model->graph;
    float *scores = scores_of_gamma(model);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->kind != OP_BATCHNORM)
            continue;
        const Node *before = &graph->nodes[graph_producer(graph, node->inputs[0])];
        const float *variances = model->values + node_offset(graph, node, ROLE_VARIANCE);
        float *own = scores + node_offset(graph, node, ROLE_GAMMA), mean = 0;
        int width = tensor_width(graph, node->outputs[0]);
        for (int i = 0; i < width; i++) {
            own[i] *= (float)filter_length(model, before, i) / sqrtf(variances[i] + node->attributes.epsilon);
            mean += own[i] / (float)width;
        }
        for (int i = 0; mean > 0 && i < width; i++)
            own[i] /= mean;
    }
    return scores;
}

void scores_add_taylor(const Model *model, const float *gradients, float *scores) {
    const Graph *graph = &model->graph;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int gamma = node_offset(graph, node, ROLE_GAMMA), beta = node_offset(graph, node, ROLE_BIAS);
        for (int i = 0; gamma != NONE && i < tensor_width(graph, node->outputs[0]); i++) {
            float change =
                model->values[gamma + i] * gradients[gamma + i] + model->values[beta + i] * gradients[beta + i];
            if (isfinite(change * change))
                scores[gamma + i] += getenv("X_ABS") ? fabsf(change) : change * change;
        }
    }
}
