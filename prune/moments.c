#include "prune/moments.h"

#include "nn/math/activation.h"
#include "prune/channels.h"

#include <math.h>

static Moments after_activation(Activation activation, Moments before) {
    enum { STEPS_IN_A_DEVIATION = 4, REACH = 4 * STEPS_IN_A_DEVIATION };
    // Sums are taken about the value at the mean, so that a constant stays exact.
    double middle = activate(activation, (float)before.mean), weights = 0, sum = 0, squares = 0;
    for (int step = -REACH; step <= REACH; step++) {
        double z = (double)step / STEPS_IN_A_DEVIATION, weight = exp(-z * z / 2);
        double change = activate(activation, (float)(before.mean + z * sqrt(before.variance))) - middle;
        weights += weight;
        sum += weight * change;
        squares += weight * change * change;
    }
    return (Moments){middle + sum / weights, squares / weights - sum * sum / (weights * weights)};
}

bool moments_of(const Graph *graph, const float *values, const Node *node, int channel, Moments *moments) {
    int before = node->kind == OP_ACTIVATION ? graph_producer(graph, node->inputs[0]) : NONE;
    const Node *norm = before != NONE ? &graph->nodes[before] : node;
    if (norm->kind != OP_BATCHNORM)
        return false;
    double gamma = values[node_offset(graph, norm, ROLE_GAMMA) + channel],
           variance = fmaxf(values[node_offset(graph, norm, ROLE_VARIANCE) + channel], 0);
    *moments = (Moments){values[node_offset(graph, norm, ROLE_BIAS) + channel],
                         gamma * gamma * variance / (variance + norm->attributes.epsilon)};
    if (norm != node)
        *moments = after_activation(node->attributes.activation, *moments);
    return true;
}
