// Whatever the wiring, cutting channels that carry nothing, or only a constant, leaves the outputs as they were.
#include "base/memory.h"
#include "base/random.h"
#include "nn/ops/op.h"
#include "prune/branches.h"
#include "prune/channels.h"
#include "prune/prune.h"
#include "tests/support/engines.h"

#include <stdio.h>
#include <string.h>

enum { SEEDS = 600 };

// Any group may go, unless it is pinned or that would empty a tensor. Indexed by group.
static bool *draw_groups(const Graph *graph, const Channels *channels, Random *random) {
    bool *goes = NEW(bool, channels->count);
    double share = random_uniform(random, 0.1, 0.9);
    for (int i = 0; i < channels->count; i++)
        if (channels->groups[i] == i && !channels->pinned[i])
            goes[i] = random_uniform(random, 0, 1) < share;
    for (int tensor = 0; tensor < graph->tensor_count; tensor++) {
        const int *groups = channels->groups + channels->firsts[tensor];
        int width = tensor_width(graph, tensor), going = 0;
        while (going < width && goes[groups[going]])
            going++;
        if (going == width)
            goes[groups[random_below(random, width)]] = false;
    }
    return goes;
}

// Gamma and beta; or, without a BN, the filter and any bias. A sigmoid is zero only far below zero. Attention's gates
// are left alone, since they multiply a silent channel.
static void silence(Model *model, const Node *node, int channel, bool *selected) {
    const Graph *graph = &model->graph;
    int gamma = node_offset(graph, node, ROLE_GAMMA), bias = node_offset(graph, node, ROLE_BIAS);
    int reader = graph_sole_reader(graph, node->outputs[0]);
    if (bias == NONE ? !strstr(node->name, ".fc1") : strstr(node->name, ".conv_") != NULL)
        return;
    bool sigmoid = reader != NONE && graph->nodes[reader].attributes.activation == ACTIVATION_SIGMOID;
    if (bias != NONE)
        model->values[bias + channel] = sigmoid ? -100 : 0;
    if (gamma != NONE) {
        model->values[gamma + channel] = 0;
        selected[gamma + channel] = true;
    } else if (node->kind == OP_CONV) {
        const Parameter *weight = PARAMETER(graph, node, CONV_WEIGHT);
        size_t length = shape_count(weight->shape) / weight->shape.batch;
        memset(model->values + weight->offset + channel * length, 0, length * sizeof(float));
        selected[weight->offset + channel * length] = true;
    }
}

// A bottleneck whose last BN is silent goes whole.
static void silence_random_branches(Model *model, Random *random, bool *selected) {
    const Graph *graph = &model->graph;
    int count;
    Branch *branches = branches_find(graph, &count);
    for (const Branch *branch = branches; branch != branches + count; branch++) {
        if (random_below(random, 3))
            continue;
        const Node *hidden = &graph->nodes[branch->hidden_norm], *last = &graph->nodes[branch->last_norm];
        for (int channel = 0; channel < tensor_width(graph, hidden->outputs[0]); channel++)
            selected[node_offset(graph, hidden, ROLE_GAMMA) + channel] = true;
        for (int channel = 0; channel < tensor_width(graph, last->outputs[0]); channel++)
            silence(model, last, channel, selected);
    }
    free(branches);
}

// Returns the flags for prune_cut.
static bool *silence_random_groups(Model *model, Random *random) {
    const Graph *graph = &model->graph;
    Channels channels = channels_find(graph);
    bool *goes = draw_groups(graph, &channels, random), *selected = NEW(bool, graph->value_count);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int channel = 0; channel < tensor_width(graph, node->outputs[0]); channel++)
            if (goes[channels.groups[channels.firsts[node->outputs[0]] + channel]])
                silence(model, node, channel, selected);
    silence_random_branches(model, random, selected);
    channels_free(&channels);
    free(goes);
    return selected;
}

// The narrow model runs where widths are padded, as on a GPU.
static bool same_heads(const Model *wide, const Model *narrow, Error *error) {
    EngineOptions options = selftest_options(PURPOSE_HEADS, TYPE_F64);
    options.batch = 1;
    options.height = 12;
    options.width = 16;
    Readings readings[2] = {0};
    bool same = true;
    for (int i = 0; same && i < 2; i++) {
        Device *device = spy_open(i);
        same = readings_take(device, i ? narrow : wide, &options, &readings[i], error);
        device->close(device);
    }
    same = same && readings_agree(&readings[1], &readings[0], 1e-5, error);
    readings_free(&readings[0]);
    readings_free(&readings[1]);
    return same;
}

static Model *cut_for_free(const Model *model, const bool *selected) {
    Error error;
    Model *pruned = prune_cut(model, selected, &error);
    bool same = pruned && same_heads(model, pruned, &error);
    if (!same)
        printf("%s\n", (pruned ? pruned : model)->cfg);
    require(same, &error);
    int left = model_summary(model, model->size).channels;
    for (int index = 0; index < model->graph.parameter_count; index++) {
        const Parameter *gamma = &model->graph.parameters[index];
        for (int i = 0; gamma->role == ROLE_GAMMA && i < gamma->shape.channels; i++)
            left -= selected[gamma->offset + i];
    }
    assert_int_equal(model_summary(pruned, model->size).channels, left);
    return pruned;
}

enum { DEFORMABLE = OP_KIND_COUNT, SQUEEZE, TALLIES };

// Counts the nodes of each kind that lost inputs, and those that lost outputs.
static void tally_narrowed(const Graph *wide, const Graph *narrow, int (*tallies)[2]) {
    for (int i = 0; i < wide->node_count; i++) {
        const Node *before = &wide->nodes[i], *after = &narrow->nodes[i];
        int kind = strstr(before->name, ".fc1") ? SQUEEZE : (int)before->kind;
        int *tally = tallies[before->attributes.deformable ? DEFORMABLE : kind];
        tally[0] += tensor_width(narrow, after->inputs[0]) < tensor_width(wide, before->inputs[0]);
        tally[1] += tensor_width(narrow, after->outputs[0]) < tensor_width(wide, before->outputs[0]);
    }
}

// Each model is cut twice, since a pruned one must prune again.
static void silent_groups_go_from_random_graphs(void **state) {
    (void)state;
    int tallies[TALLIES][2] = {0}, shortened = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        Model *model = tangled_model(seed);
        Random random = random_stream(seed, 1);
        for (int round = 0; round < 2; round++) {
            bool *selected = silence_random_groups(model, &random);
            Model *pruned = cut_for_free(model, selected);
            if (pruned->graph.node_count < model->graph.node_count)
                shortened++;
            else
                tally_narrowed(&model->graph, &pruned->graph, tallies);
            free(selected);
            model_free(model);
            model = pruned;
        }
        model_free(model);
    }
    static const int kinds[] = {OP_CONV,  OP_DEPTHWISE, DEFORMABLE,  OP_BATCHNORM, OP_ACTIVATION, OP_ADD, OP_CONCAT,
                                OP_SPLIT, OP_MAXPOOL,   OP_UPSAMPLE, OP_REDUCE,    OP_BROADCAST,  SQUEEZE};
    assert_true(shortened >= 20);
    for (int i = 0; i < COUNT_OF(kinds); i++)
        assert_true(tallies[kinds[i]][0] >= 20 && tallies[kinds[i]][1] >= 20);
}

// Windows without padding make the fold exact.
static void constants_pass_through_groups(void **state) {
    (void)state;
    static const char *const middles[] = {
        "groups=depthwise\nbatch_normalize=0\n", // carries the constants on
        "groups=depthwise\n",                    // makes new ones
        "filters=8\ngroups=4\n",                 // takes them into its BN
        "filters=8\ngroups=2\nbatch_normalize=0\n",
    };
    for (int i = 0; i < COUNT_OF(middles); i++) {
        char text[512];
        snprintf(text, sizeof text,
                 "[net]\nsize=16\n[conv]\nname=a\nfilters=16\n[conv]\nname=b\nsize=2\nstride=2\npad=0\n%s"
                 "[conv]\nfilters=8\n[yolo]\nanchors=3,4\n",
                 middles[i]);
        Model *model = scrambled_model(text);
        bool *selected = NEW(bool, model->graph.value_count);
        for (int layer = 0; layer < (i == 1 ? 2 : 1); layer++) {
            size_t gamma =
                model->graph.parameters[graph_find_parameter(&model->graph, layer ? "b.bn.weight" : "a.bn.weight")]
                    .offset;
            for (int channel = 0; channel < 16; channel += 3) {
                model->values[gamma + channel] = 0;
                selected[gamma + channel] = true;
            }
        }
        model_free(cut_for_free(model, selected));
        model_free(model);
        free(selected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(silent_groups_go_from_random_graphs),
        cmocka_unit_test(constants_pass_through_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
