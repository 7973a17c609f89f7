// Builds the narrower model, and carries the values over.
#include "prune/prune.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/math/real.h"
#include "nn/ops/op.h"
#include "prune/branches.h"
#include "prune/channels.h"
#include "prune/moments.h"

#include <string.h>

// The arrays have an item for each channel.
typedef struct {
    const Graph *graph;
    Channels channels;
    bool *removed;
    int *means;       // the offset of the running mean of the BN that alone reads it, or NONE
    float *constants; // what a removed channel is taken to be, or what a kept one has lost with a branch
    float *values;    // the model's, with the constants folded in
    bool *vanished;   // for each node: whether it goes with its branch
    bool warns;       // of constants that cannot be folded
} Cut;

static int first_channel(const Cut *cut, int tensor) {
    return cut->channels.firsts[tensor];
}

// A branch's last channels are tied to ones that stay, but go with it all the same.
static void mark_branches(Cut *cut, const bool *selected, bool *in_branch) {
    int count;
    Branch *branches = branches_find(cut->graph, &count);
    for (const Branch *branch = branches; branch != branches + count; branch++) {
        if (!branch_goes(cut->graph, branch, selected))
            continue;
        for (int index = branch->first; index <= branch->add; index++) {
            int output = cut->graph->nodes[index].outputs[0];
            cut->vanished[index] = true;
            memset(in_branch + first_channel(cut, output), index < branch->add, tensor_width(cut->graph, output));
        }
    }
    free(branches);
}

static bool mark_removed(Cut *cut, const bool *selected, Error *error) {
    const Channels *channels = &cut->channels;
    bool *in_branch = NEW(bool, channels->count), *goes = NEW(bool, channels->count), ok = true;
    mark_branches(cut, selected, in_branch);
    for (int i = 0; i < channels->count; i++) {
        int flag = channels->gammas[i] != NONE ? channels->gammas[i] : channels->filters[i];
        goes[channels->groups[i]] |= !in_branch[i] && flag != NONE && selected[flag];
    }
    for (int i = 0; i < channels->count; i++) {
        int group = channels->groups[i];
        cut->removed[i] = goes[group] || in_branch[i];
        ok &= !goes[group] || in_branch[i] ||
              (!channels->pinned[group] && (channels->gammas[i] == NONE || selected[channels->gammas[i]]));
    }
    free(in_branch);
    free(goes);
    return ok || FAIL(error, "a channel that was selected for pruning is tied to one that stays");
}

// Looks through concats too, since a BN may follow the join of several bare convolutions.
static void find_means(Cut *cut) {
    const Graph *graph = cut->graph;
    for (int i = 0; i < cut->channels.count; i++)
        cut->means[i] = NONE;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = &graph->nodes[index];
        int mean = node_offset(graph, node, ROLE_MEAN), output = first_channel(cut, node->outputs[0]);
        int inputs = op_of(node->kind)->channels == CHANNELS_JOINED ? node->input_count : mean != NONE;
        for (int i = 0; i < inputs; i++) {
            int first = first_channel(cut, node->inputs[i]), width = tensor_width(graph, node->inputs[i]);
            if (graph_sole_reader(graph, node->inputs[i]) == index)
                for (int channel = 0; channel < width; channel++)
                    cut->means[first + channel] = mean != NONE ? mean + channel : cut->means[output + channel];
            output += width;
        }
    }
}

// A deformable convolution's masks are taken at their biases.
static double tap_mask(const Cut *cut, const Node *node, int tap, int taps) {
    if (!node->attributes.deformable)
        return 1;
    const Node *offsets = &cut->graph->nodes[graph_producer(cut->graph, node->inputs[1])];
    return real_sigmoid(cut->values[node_offset(cut->graph, offsets, ROLE_BIAS) + 2 * taps + tap]);
}

// What the removed inputs add to one filter's output, away from the padding.
static float removed_share(const Cut *cut, const Node *node, int filter) {
    const Parameter *weight = &cut->graph->parameters[node->parameters[CONV_WEIGHT]];
    int first = first_channel(cut, node->inputs[0]), inputs = weight->shape.channels;
    int taps = weight->shape.height * weight->shape.width;
    const float *weights = cut->values + weight->offset + (size_t)filter * taps * inputs;
    double sum = 0;
    for (int tap = 0; tap < taps; tap++) {
        double mask = tap_mask(cut, node, tap, taps);
        for (int input = 0; input < inputs; input++)
            if (cut->constants[first + input] != 0)
                sum += mask * weights[tap * inputs + input] * cut->constants[first + input];
    }
    return (float)sum;
}

// A removed filter is taken to give its mean, so that its BN gives beta. One that stays absorbs its removed inputs.
static void fold_filters(Cut *cut, const Node *node) {
    int bias = node_offset(cut->graph, node, ROLE_BIAS), first = first_channel(cut, node->outputs[0]);
    bool lost = false;
    for (int filter = 0; filter < tensor_width(cut->graph, node->outputs[0]); filter++) {
        int mean = cut->means[first + filter];
        float share = removed_share(cut, node, filter);
        if (cut->removed[first + filter])
            cut->constants[first + filter] =
                mean != NONE ? cut->values[mean] : share + (bias != NONE ? cut->values[bias + filter] : 0);
        else if (bias != NONE)
            cut->values[bias + filter] += share;
        else if (mean != NONE)
            cut->values[mean] -= share;
        else
            lost |= share != 0;
    }
    if (lost && cut->warns)
        log_warning("%s has neither a bias nor a batch norm to take the constants of its pruned inputs", node->name);
}

static void share_constants(Cut *cut, const Node *node) {
    int first = first_channel(cut, node->outputs[0]);
    for (int channel = 0; channel < tensor_width(cut->graph, node->outputs[0]); channel++) {
        if (!cut->removed[first + channel] && node->kind != OP_ADD)
            continue;
        // An activation bends what varies, so its mean is not its value at the BN's mean. The last BN of a branch
        // that goes may have nothing left that varies, whatever it has recorded.
        Moments moments;
        if (!cut->vanished[node - cut->graph->nodes] && moments_of(cut->graph, cut->values, node, channel, &moments)) {
            cut->constants[first + channel] = (float)moments.mean;
            continue;
        }
        float inputs[MOST_OPERANDS];
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = cut->constants[first_channel(cut, node->inputs[i]) + channel];
        int mean = node->kind == OP_DEPTHWISE ? cut->means[first + channel] : NONE; // as for any other filter
        cut->constants[first + channel] =
            mean != NONE ? cut->values[mean]
                         : op_of(node->kind)->constant(cut->graph, node, cut->values, channel, inputs);
    }
}

static void join_constants(Cut *cut, const Node *node) {
    float *target = cut->constants + first_channel(cut, node->outputs[0]);
    for (int i = 0; i < node->input_count; i++) {
        int width = tensor_width(cut->graph, node->inputs[i]);
        memcpy(target, cut->constants + first_channel(cut, node->inputs[i]), width * sizeof *target);
        target += width;
    }
}

static void part_constants(Cut *cut, const Node *node) {
    const float *source = cut->constants + first_channel(cut, node->inputs[0]);
    for (int i = 0; i < node->output_count; source += tensor_width(cut->graph, node->outputs[i++]))
        memcpy(cut->constants + first_channel(cut, node->outputs[i]), source,
               tensor_width(cut->graph, node->outputs[i]) * sizeof *source);
}

static void fold_constants(Cut *cut) {
    find_means(cut);
    for (const Node *node = cut->graph->nodes; node < cut->graph->nodes + cut->graph->node_count; node++) {
        ChannelRule rule = op_of(node->kind)->channels;
        if (rule == CHANNELS_STARTED)
            fold_filters(cut, node);
        else if (rule == CHANNELS_SHARED)
            share_constants(cut, node);
        else if (rule == CHANNELS_JOINED)
            join_constants(cut, node);
        else if (rule == CHANNELS_PARTED)
            part_constants(cut, node);
    }
}

static int kept_width(const Cut *cut, int tensor) {
    int kept = 0;
    for (int i = 0; i < tensor_width(cut->graph, tensor); i++)
        kept += !cut->removed[first_channel(cut, tensor) + i];
    return kept;
}

static bool narrows(const Cut *cut, int tensor) {
    return kept_width(cut, tensor) < tensor_width(cut->graph, tensor);
}

static bool needs_stated_width(const Cut *cut, const Node *node) {
    return (op_of(node->kind)->channels == CHANNELS_STARTED || node->kind == OP_DEPTHWISE) &&
           (narrows(cut, node->outputs[0]) || (node->sized_by_input && narrows(cut, node->inputs[0])));
}

static void state_width(Cfg *cfg, const Node *node, const char *suffix, int width) {
    char *key = text_format("%s%s", node->name, suffix), *text = text_format("%d", width);
    cfg_set(cfg, "widths", key, text);
    free(key);
    free(text);
}

// Groups no longer share their input evenly.
static void state_group_inputs(const Cut *cut, Cfg *cfg) {
    const Graph *graph = cut->graph;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const Node *split = node->kind == OP_CONV ? &graph->nodes[graph_producer(graph, node->inputs[0])] : NULL;
        if (split && split->kind == OP_SPLIT && split->line == node->line) // on another line, it is a [route]
            state_width(cfg, node, ".inputs", kept_width(cut, node->inputs[0]));
    }
}

static Model *build_narrower(const Cut *cut, const Model *model, Error *error) {
    Cfg *cfg = cfg_parse(model->cfg, "the pruned cfg", error);
    if (!cfg)
        return NULL;
    for (const Node *node = cut->graph->nodes; node < cut->graph->nodes + cut->graph->node_count; node++) {
        if (cut->vanished[node - cut->graph->nodes] && !node->starts_branch)
            cfg_unset(cfg, "widths", node->name);
        else if (needs_stated_width(cut, node))
            state_width(cfg, node, "", kept_width(cut, node->outputs[0]));
    }
    state_group_inputs(cut, cfg);
    Model *narrower = model_build(cfg, cut->graph->heads.class_count, model->class_names, error);
    cfg_free(cfg);
    if (narrower) {
        narrower->graph.heads = cut->graph->heads;
        narrower->size = model->size;
        narrower->split = model->split ? text_copy(model->split) : NULL;
    }
    return narrower;
}

// A block that shaped itself by its widths would otherwise become another network without a word.
static bool check_same_design(const Cut *cut, const Graph *narrower, Error *error) {
    const Graph *graph = cut->graph;
    for (int i = 0, next = 0; i < graph->node_count; next += !cut->vanished[i++]) {
        const Node *node = &graph->nodes[i], *new_node = &narrower->nodes[next];
        if (!cut->vanished[i] && (next == narrower->node_count || new_node->kind != node->kind ||
                                  tensor_width(narrower, new_node->outputs[0]) != kept_width(cut, node->outputs[0])))
            return FAIL(error, "the cfg does not build the pruned widths of '%s'", node->name);
    }
    return true;
}

// A full weight has the output's channels first and the input's last; any other parameter has the output's, last.
static void copy_kept(const Cut *cut, const Node *node, const Parameter *parameter, float *target) {
    const bool *outputs = cut->removed + first_channel(cut, node->outputs[0]);
    bool is_weight = parameter->role == ROLE_WEIGHT && node->kind != OP_DEPTHWISE;
    const bool *last_axis = is_weight ? cut->removed + first_channel(cut, node->inputs[0]) : outputs;
    Shape shape = parameter->shape;
    for (size_t row = 0; row < shape_rows(shape); row++) {
        if (is_weight && outputs[row / (shape.height * shape.width)])
            continue;
        for (int i = 0; i < shape.channels; i++)
            if (!last_axis[i])
                *target++ = cut->values[parameter->offset + row * shape.channels + i];
    }
}

static void copy_values(const Cut *cut, Model *narrower) {
    for (int index = 0, next = 0; index < cut->graph->node_count; next += !cut->vanished[index++]) {
        const Node *node = &cut->graph->nodes[index], *new_node = &narrower->graph.nodes[next];
        for (int i = 0; !cut->vanished[index] && i < node->parameter_count; i++)
            copy_kept(cut, node, &cut->graph->parameters[node->parameters[i]],
                      narrower->values + narrower->graph.parameters[new_node->parameters[i]].offset);
    }
}

static Model *cut_model(const Model *model, const bool *selected, bool warns, Error *error) {
    Channels channels = channels_find(&model->graph);
    Cut cut = {&model->graph,
               channels,
               NEW(bool, channels.count),
               NEW(int, channels.count),
               NEW(float, channels.count),
               duplicate(model->values, model->graph.value_count, sizeof(float)),
               NEW(bool, model->graph.node_count),
               warns};
    Model *narrower = mark_removed(&cut, selected, error) ? build_narrower(&cut, model, error) : NULL;
    if (narrower && check_same_design(&cut, &narrower->graph, error)) {
        fold_constants(&cut);
        copy_values(&cut, narrower);
    } else {
        model_free(narrower);
        narrower = NULL;
    }
    channels_free(&cut.channels);
    free(cut.removed);
    free(cut.means);
    free(cut.constants);
    free(cut.values);
    free(cut.vanished);
    return narrower;
}

Model *prune_cut(const Model *model, const bool *selected, Error *error) {
    return cut_model(model, selected, true, error);
}

Model *prune_cut_trial(const Model *model, const bool *selected, Error *error) {
    return cut_model(model, selected, false, error);
}
