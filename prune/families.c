#include "prune/families.h"

#include "base/memory.h"
#include "base/random.h"
#include "nn/ops/op.h"

#include <math.h>

static void link_members(Families *families, const Graph *graph) {
    const Channels *channels = &families->channels;
    for (int tensor = 0; tensor < graph->tensor_count; tensor++)
        for (int i = 0; i < tensor_width(graph, tensor); i++) {
            int channel = channels->firsts[tensor] + i, group = channels->groups[channel];
            families->tensors[channel] = tensor;
            families->next_members[channel] = group == channel ? NONE : families->next_members[group];
            if (group != channel)
                families->next_members[group] = channel;
        }
}

// A channel without a BN, such as a hidden one of SE, has no score. It gets the lengths of the weights that write and
// read it, multiplied, against their mean for its convolution. Indexed by group.
static float *weigh_by_lengths(const Model *model, const Channels *channels) {
    const Graph *graph = &model->graph;
    float *written = NEW(float, channels->count), *read = NEW(float, channels->count),
          *weights = NEW(float, channels->count);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (op_of(node->kind)->channels != CHANNELS_STARTED)
            continue;
        const Parameter *weight = PARAMETER(graph, node, CONV_WEIGHT);
        const int *inputs = channels->groups + channels->firsts[node->inputs[0]];
        const int *outputs = channels->groups + channels->firsts[node->outputs[0]];
        const float *value = model->values + weight->offset;
        for (size_t row = 0; row < shape_rows(weight->shape); row++) {
            float squares = 0;
            for (int i = 0; i < weight->shape.channels; i++, value++) {
                squares += *value * *value;
                read[inputs[i]] += *value * *value;
            }
            written[outputs[row / ((size_t)weight->shape.height * weight->shape.width)]] += squares;
        }
    }
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const int *groups = channels->groups + channels->firsts[node->outputs[0]];
        int width = op_of(node->kind)->channels == CHANNELS_STARTED ? tensor_width(graph, node->outputs[0]) : 0;
        float mean = 0;
        for (int i = 0; i < width; i++)
            mean += sqrtf(written[groups[i]] * read[groups[i]]) / (float)width;
        for (int i = 0; mean > 0 && i < width; i++)
            weights[groups[i]] = sqrtf(written[groups[i]] * read[groups[i]]) / mean;
    }
    free(written);
    free(read);
    return weights;
}

static float mean_score(const Channels *channels, const float *scores) {
    double sum = 0, count = 0;
    for (int i = 0; i < channels->count; i++)
        if (channels->gammas[i] != NONE) {
            sum += scores[channels->gammas[i]];
            count++;
        }
    return count ? (float)(sum / count) : 1;
}

static int compare_bundles(const void *first, const void *second) {
    const Bundle *a = first, *b = second;
    if (a->family != b->family)
        return a->family < b->family ? -1 : 1;
    return a->harm != b->harm ? (a->harm > b->harm) - (a->harm < b->harm) : a->first - b->first;
}

static void rank_bundles(Families *families, const Model *model, const float *scores) {
    const Channels *channels = &families->channels;
    float *weights = NULL, usual = mean_score(channels, scores);
    for (int first = 0; first < channels->count; first++) {
        if (channels->groups[first] != first || channels->pinned[first])
            continue;
        Bundle bundle = {.first = first};
        float largest = 0;
        int gamma_count = 0;
        FOR_MEMBERS (member, families, &bundle) {
            bundle.family = random_stream(bundle.family, families->tensors[member]).state;
            if (channels->gammas[member] != NONE) {
                largest = fmaxf(largest, scores[channels->gammas[member]]);
                gamma_count++;
            }
        }
        if (!gamma_count && !weights)
            weights = weigh_by_lengths(model, channels);
        bundle.harm = gamma_count ? largest * (float)gamma_count : usual * weights[first];
        APPEND(families->bundles, families->bundle_count, bundle);
    }
    free(weights);
    if (families->bundles)
        qsort(families->bundles, families->bundle_count, sizeof *families->bundles, compare_bundles);
}

static void find_branch(const Families *families, const Graph *graph, const float *scores, Family *family) {
    for (const Branch *branch = families->branches; branch != families->branches + families->branch_count; branch++) {
        if (graph->nodes[branch->first].outputs[0] != families->tensors[family->bundles->first])
            continue;
        const Node *norm = &graph->nodes[branch->last_norm];
        family->branch = branch;
        for (int i = 0; i < tensor_width(graph, norm->outputs[0]); i++)
            family->branch_harm += scores[node_offset(graph, norm, ROLE_GAMMA) + i];
    }
}

static Family start_family(const Families *families, const Graph *graph, const float *scores, const Bundle *first) {
    Family family = {.bundles = first};
    find_branch(families, graph, scores, &family);
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = &graph->nodes[index];
        bool touched = family.branch && index >= family.branch->first && index < family.branch->add;
        FOR_MEMBERS (member, families, first)
            touched |= node_reads(node, families->tensors[member]) || node_writes(node, families->tensors[member]);
        if (touched)
            APPEND(family.nodes, family.node_count, index);
    }
    return family;
}

Families families_find(const Model *model, const float *scores) {
    const Graph *graph = &model->graph;
    Channels channels = channels_find(graph);
    Families families = {
        .channels = channels, .next_members = NEW(int, channels.count), .tensors = NEW(int, channels.count)};
    families.branches = branches_find(graph, &families.branch_count);
    link_members(&families, graph);
    rank_bundles(&families, model, scores);
    for (int i = 0; families.bundles && i < families.bundle_count; i++) {
        if (i == 0 || families.bundles[i].family != families.bundles[i - 1].family)
            APPEND(families.all, families.count, start_family(&families, graph, scores, &families.bundles[i]));
        families.all[families.count - 1].count++;
    }
    return families;
}

void families_free(Families *families) {
    for (int i = 0; i < families->count; i++)
        free(families->all[i].nodes);
    channels_free(&families->channels);
    free(families->next_members);
    free(families->tensors);
    free(families->branches);
    free(families->bundles);
    free(families->all);
}
