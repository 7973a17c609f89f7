#include "prune/scores.h"

#include "base/memory.h"
#include "prune/channels.h"

#include <math.h>

const char *const score_words[] = {[SCORE_AUTO] = "auto",
                                   [SCORE_GAMMA] = "gamma",
                                   [SCORE_MAGNITUDE] = "magnitude",
                                   [SCORE_TAYLOR] = "taylor",
                                   [SCORE_SHARE] = "share"};

float *scores_of_gamma(const Model *model) {
    float *scores = NEW(float, model->graph.value_count);
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *gamma = &model->graph.parameters[i];
        for (int channel = 0; gamma->role == ROLE_GAMMA && channel < gamma->shape.channels; channel++)
            scores[gamma->offset + channel] = fabsf(model->values[gamma->offset + channel]);
    }
    return scores;
}

// A BN follows a convolution, or the join of several, as with groups.
static double filter_length(const Model *model, const Node *before, int filter) {
    const Graph *graph = &model->graph;
    while (before->kind == OP_CONCAT) {
        const int *part = before->inputs;
        for (; filter >= tensor_width(graph, *part); part++)
            filter -= tensor_width(graph, *part);
        before = &graph->nodes[graph_producer(graph, *part)];
    }
    const Parameter *weight = &graph->parameters[before->parameters[CONV_WEIGHT]];
    size_t filters = tensor_width(graph, before->outputs[0]), length = shape_count(weight->shape) / filters;
    const float *values = model->values + weight->offset;
    double squares = 0;
    for (size_t i = 0; i < length; i++) {
        double tap = values[before->kind == OP_DEPTHWISE ? i * filters + filter : filter * length + i];
        squares += tap * tap;
    }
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
                scores[gamma + i] += change * change;
        }
    }
}
