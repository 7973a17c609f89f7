#include "prune/channels.h"

#include "base/memory.h"
#include "nn/ops/op.h"

int node_offset(const Graph *graph, const Node *node, Role role) {
    for (int i = 0; i < node->parameter_count; i++)
        if (graph->parameters[node->parameters[i]].role == role)
            return (int)graph->parameters[node->parameters[i]].offset;
    return NONE;
}

static int find_group(Channels *channels, int channel) {
    int *groups = channels->groups;
    while (groups[channel] != channel)
        channel = groups[channel] = groups[groups[channel]];
    return channel;
}

static void tie_pair(Channels *channels, int one, int other) {
    int a = find_group(channels, one), b = find_group(channels, other);
    channels->groups[GREATER(a, b)] = LESSER(a, b);
}

// Ties a tensor's channels to as many others, from `first` on.
static void tie(Channels *channels, const Graph *graph, int tensor, int first) {
    for (int i = 0; i < tensor_width(graph, tensor); i++)
        tie_pair(channels, channels->firsts[tensor] + i, first + i);
}

// Channels at the same place in each group go together, which keeps the groups equally wide.
static void tie_across_groups(Channels *channels, const Graph *graph, const Node *node) {
    int whole = node->kind == OP_SPLIT ? node->inputs[0] : node->outputs[0], first = channels->firsts[whole];
    int width = tensor_width(graph, whole), each = width / node->attributes.groups;
    for (int i = each; i < width; i++)
        tie_pair(channels, first + i, first + i % each);
}

static void tie_node(Channels *channels, const Graph *graph, const Node *node) {
    ChannelRule rule = op_of(node->kind)->channels;
    int first = channels->firsts[node->outputs[0]], gamma = node_offset(graph, node, ROLE_GAMMA);
    for (int i = 0; gamma != NONE && i < tensor_width(graph, node->outputs[0]); i++)
        channels->gammas[first + i] = gamma + i;
    for (int i = 0; rule == CHANNELS_STARTED && i < tensor_width(graph, node->outputs[0]); i++) {
        const Parameter *weight = PARAMETER(graph, node, CONV_WEIGHT);
        channels->filters[first + i] = (int)(weight->offset + shape_count(weight->shape) / weight->shape.batch * i);
    }
    for (int i = 0; rule == CHANNELS_SHARED && i < node->output_count; i++)
        tie(channels, graph, node->outputs[i], first);
    for (int i = 0; (rule == CHANNELS_SHARED || rule == CHANNELS_JOINED) && i < node->input_count; i++) {
        tie(channels, graph, node->inputs[i], first);
        if (rule == CHANNELS_JOINED)
            first += tensor_width(graph, node->inputs[i]);
    }
    for (int i = 0, offset = 0; rule == CHANNELS_PARTED && i < node->output_count; i++) {
        tie(channels, graph, node->outputs[i], channels->firsts[node->inputs[0]] + offset);
        offset += tensor_width(graph, node->outputs[i]);
    }
    if (node->attributes.groups)
        tie_across_groups(channels, graph, node);
}

static void pin(Channels *channels, const Graph *graph, const int *tensors, int count) {
    for (int i = 0; i < count; i++)
        for (int channel = 0; channel < tensor_width(graph, tensors[i]); channel++)
            channels->pinned[channels->groups[channels->firsts[tensors[i]] + channel]] = true;
}

Channels channels_find(const Graph *graph) {
    Channels channels = {.firsts = NEW(int, graph->tensor_count)};
    for (int i = 0; i < graph->tensor_count; i++) {
        channels.firsts[i] = channels.count;
        channels.count += tensor_width(graph, i);
    }
    channels.groups = NEW(int, channels.count);
    channels.pinned = NEW(bool, channels.count);
    channels.gammas = NEW(int, channels.count);
    channels.filters = NEW(int, channels.count);
    for (int i = 0; i < channels.count; i++) {
        channels.groups[i] = i;
        channels.gammas[i] = channels.filters[i] = NONE;
    }
    for (int i = 0; i < graph->node_count; i++)
        tie_node(&channels, graph, &graph->nodes[i]);
    for (int i = 0; i < channels.count; i++)
        channels.groups[i] = find_group(&channels, i);
    pin(&channels, graph, &graph->input, 1);
    pin(&channels, graph, graph->outputs, graph->heads.level_count);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (op_of(node->kind)->channels == CHANNELS_PINNED) {
            pin(&channels, graph, node->inputs, node->input_count);
            pin(&channels, graph, node->outputs, node->output_count);
        } else if (node->attributes.deformable) {
            pin(&channels, graph, &node->inputs[1], 1); // its offsets
        }
    return channels;
}

void channels_free(Channels *channels) {
    free(channels->firsts);
    free(channels->groups);
    free(channels->pinned);
    free(channels->gammas);
    free(channels->filters);
}
