// Scores channels without data. Variances go forwards from the BNs, as if channels were independent; then each
// channel's share of the outputs goes back to its sources, in proportion to the variance that they gave it.
#include "prune/scores.h"

#include "base/memory.h"
#include "nn/ops/op.h"
#include "prune/channels.h"
#include "prune/moments.h"

typedef struct {
    const Model *model;
    Channels channels;
    double *variances, *shares; // for each channel
} Flow;

// `gain` is the variance that `target` gets for each unit of `source`'s.
typedef void (*Link)(Flow *flow, int source, int target, double gain, double *totals);

static void link_filters(Flow *flow, const Node *node, Link link, double *totals) {
    const Parameter *weight = PARAMETER(&flow->model->graph, node, CONV_WEIGHT);
    const float *value = flow->model->values + weight->offset;
    int input = flow->channels.firsts[node->inputs[0]], output = flow->channels.firsts[node->outputs[0]];
    size_t taps = (size_t)weight->shape.height * weight->shape.width;
    for (size_t row = 0; row < shape_rows(weight->shape); row++)
        for (int i = 0; i < weight->shape.channels; i++, value++)
            link(flow, input + i, output + (int)(row / taps), (double)*value * *value, totals);
}

static void link_node(Flow *flow, const Node *node, Link link, double *totals) {
    const Graph *graph = &flow->model->graph;
    const int *firsts = flow->channels.firsts;
    ChannelRule rule = op_of(node->kind)->channels;
    if (rule == CHANNELS_STARTED) {
        link_filters(flow, node, link, totals);
        return;
    }
    // Otherwise channels pass in order: each input from the start for a sum, or one after another for a join.
    int inputs = node->kind == OP_ADD || rule == CHANNELS_JOINED ? node->input_count : LESSER(node->input_count, 1);
    int outputs = rule == CHANNELS_PARTED ? node->output_count : 1, offset = 0;
    for (int in = 0; in < inputs; in++)
        for (int out = 0; out < outputs; out++) {
            int from = tensor_width(graph, node->inputs[in]), to = tensor_width(graph, node->outputs[out]);
            int source = firsts[node->inputs[in]] + (rule == CHANNELS_PARTED ? offset : 0),
                target = firsts[node->outputs[out]] + (rule == CHANNELS_JOINED ? offset : 0);
            int count = rule == CHANNELS_PINNED ? GREATER(from, to) : LESSER(from, to);
            for (int i = 0; i < count; i++)
                link(flow, source + i % from, target + i % to, 1, totals);
            offset += count;
        }
}

static void add_variance(Flow *flow, int source, int target, double gain, double *totals) {
    totals[target] += gain * flow->variances[source];
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is a Link
static void return_share(Flow *flow, int source, int target, double gain, double *totals) {
    if (totals[target] > 0)
        flow->shares[source] += flow->shares[target] * gain * flow->variances[source] / totals[target];
}

static void fill_tensor(const Flow *flow, int tensor, double *items, double value) {
    for (int i = 0; i < tensor_width(&flow->model->graph, tensor); i++)
        items[flow->channels.firsts[tensor] + i] = value;
}

static void settle_variances(Flow *flow, const Node *node, const double *totals) {
    const Graph *graph = &flow->model->graph;
    for (int out = 0; out < node->output_count; out++)
        for (int i = 0; i < tensor_width(graph, node->outputs[out]); i++) {
            int channel = flow->channels.firsts[node->outputs[out]] + i;
            Moments moments = {0, totals[channel]};
            moments_of(graph, flow->model->values, node, i, &moments);
            flow->variances[channel] = moments.variance;
        }
}

float *scores_of_share(const Model *model) {
    const Graph *graph = &model->graph;
    Channels channels = channels_find(graph);
    Flow flow = {model, channels, NEW(double, channels.count), NEW(double, channels.count)};
    double *totals = NEW(double, channels.count);
    fill_tensor(&flow, graph->input, flow.variances, 1);
    for (int i = 0; i < graph->node_count; i++) {
        link_node(&flow, &graph->nodes[i], add_variance, totals);
        settle_variances(&flow, &graph->nodes[i], totals);
    }
    for (int i = 0; i < graph->heads.level_count; i++)
        fill_tensor(&flow, graph->outputs[i], flow.shares, 1);
    for (int i = graph->node_count - 1; i >= 0; i--)
        link_node(&flow, &graph->nodes[i], return_share, totals);
    float *scores = NEW(float, graph->value_count);
    for (int i = 0; i < channels.count; i++)
        if (channels.gammas[i] != NONE)
            scores[channels.gammas[i]] = (float)flow.shares[i];
    free(totals);
    free(flow.variances);
    free(flow.shares);
    channels_free(&flow.channels);
    return scores;
}
