#include "nn/transfer.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/ops/op.h"

#include <stdio.h>
#include <string.h>

typedef enum { FATE_LOADED, FATE_ABSENT, FATE_RESHAPED, FATE_OTHER_HEAD } Fate;

enum { MOST_LISTED = 6 };

bool parameter_is_head(const Graph *graph, int parameter) {
    for (int level = 0; level < graph->heads.level_count; level++) {
        const Node *node = &graph->nodes[graph_producer(graph, graph->outputs[level])];
        for (int i = 0; i < node->parameter_count; i++)
            if (node->parameters[i] == parameter)
                return true;
    }
    return false;
}

static bool same_heads(const Heads *a, const Heads *b) {
    return a->class_count == b->class_count && a->anchor_count == b->anchor_count;
}

static Fate fate_of(const Graph *graph, int index, const Graph *source) {
    int found = graph_find_parameter(source, graph->parameters[index].name);
    if (found == NONE)
        return FATE_ABSENT;
    if (!same_heads(&graph->heads, &source->heads) && parameter_is_head(graph, index))
        return FATE_OTHER_HEAD;
    bool fits = memcmp(&graph->parameters[index].shape, &source->parameters[found].shape, sizeof(Shape)) == 0;
    return fits ? FATE_LOADED : FATE_RESHAPED;
}

// The layers with parameters that meet this fate, as "stem, part of stage4 and 3 more"; NULL if there are none.
static char *list_layers(const Graph *graph, const Graph *source, Fate fate) {
    char list[MOST_LISTED * (NAME_SIZE + 16)] = "";
    int count = 0, length = 0;
    for (int first = 0, end; first < graph->parameter_count; first = end) {
        const char *name = graph->parameters[first].name;
        int name_length = (int)strcspn(name, "."), met = 0;
        end = graph_layer_end(graph, first);
        for (int i = first; i < end; i++)
            met += fate_of(graph, i, source) == fate;
        if (met && ++count <= MOST_LISTED)
            length += snprintf(list + length, sizeof list - length, "%s%s%.*s", length ? ", " : "",
                               met < end - first ? "part of " : "", name_length, name);
    }
    if (count > MOST_LISTED)
        return text_format("%s and %d more", list, count - MOST_LISTED);
    return count ? text_copy(list) : NULL;
}

static void report(const Graph *graph, const Graph *source, Fate fate, const char *reason) {
    char *layers = list_layers(graph, source, fate);
    if (layers)
        log_note("  %s: %s", reason, layers);
    free(layers);
}

static bool is_pruned(const Model *model) {
    return strstr(model->cfg, "[widths]") != NULL;
}

static bool refuse(const Model *model, const Model *source, const char *path, int reshaped, Error *error) {
    if (reshaped == NONE)
        return FAIL(error,
                    "%s: shares no layer with the cfg; weights go by the layers' name=, which 'espalier info' lists",
                    path);
    if (is_pruned(source))
        return FAIL(error,
                    "%s: is pruned, so its layers are narrower than the cfg's; train it further with 'espalier "
                    "finetune', or give the weights that it was pruned from",
                    path);
    const Parameter *ours = &model->graph.parameters[reshaped];
    Shape wanted = ours->shape,
          found = source->graph.parameters[graph_find_parameter(&source->graph, ours->name)].shape;
    return FAIL(error,
                "%s: is of another width than the cfg (%s is %dx%dx%dx%d there, and %dx%dx%dx%d in the cfg); use a cfg "
                "and weights of the same size, such as yolov5s.cfg with yolov5s.pt, or --width 0.25 with yolov5n.pt",
                path, ours->name, found.batch, found.height, found.width, found.channels, wanted.batch, wanted.height,
                wanted.width, wanted.channels);
}

// Among layers that differ in width, a few tensors fit by chance, and those are no start for training.
static bool check_worthwhile(const Model *model, const Model *source, const char *path, Error *error) {
    const Graph *graph = &model->graph;
    int fitting = 0, reshaped = 0, first_reshaped = NONE;
    for (int i = 0; i < graph->parameter_count; i++) {
        if (graph->parameters[i].role != ROLE_WEIGHT || parameter_is_head(graph, i))
            continue;
        Fate fate = fate_of(graph, i, &source->graph);
        fitting += fate == FATE_LOADED;
        if (fate == FATE_RESHAPED && reshaped++ == 0)
            first_reshaped = i;
    }
    // A pruned model's channels have moved, so even its tensors that fit do not belong beside fresh ones.
    bool worthwhile = fitting > reshaped && !(reshaped && is_pruned(source) && !is_pruned(model));
    return worthwhile || refuse(model, source, path, first_reshaped, error);
}

// The convolution whose outputs, through a sigmoid, scale this node's, if the source lacks it. Otherwise NONE.
static int fresh_gate(const Graph *graph, const Node *node, const Graph *source) {
    int gate = node->attributes.deformable ? node->inputs[1] : node->kind == OP_BROADCAST ? node->inputs[0] : NONE;
    if (gate == NONE)
        return NONE;
    int conv = graph_producer(graph, gate);
    while (graph->nodes[conv].kind != OP_CONV)
        conv = graph_producer(graph, graph->nodes[conv].inputs[0]);
    return fate_of(graph, graph->nodes[conv].parameters[CONV_WEIGHT], source) == FATE_LOADED ? NONE : conv;
}

static void multiply_weights(Model *model, const Node *conv, const float *losses, float loss) {
    const Parameter *weight = PARAMETER(&model->graph, conv, CONV_WEIGHT);
    float *values = model->values + weight->offset;
    for (size_t row = 0; row < shape_rows(weight->shape); row++)
        for (int i = 0; i < weight->shape.channels; i++)
            *values++ *= loss * losses[i];
}

// Of the ops that a loss can reach, all but a sum of unequal losses pass it on unchanged.
static void pass_losses(const Graph *graph, const Node *node, float **losses, float loss) {
    float *output = losses[node->outputs[0]];
    bool lost = false;
    for (int i = node->kind == OP_BROADCAST; i < node->input_count; i++) {
        int width = INPUT(graph, node, i)->shape.channels;
        for (int channel = 0; channel < width; channel++) {
            float own = loss * losses[node->inputs[i]][channel];
            bool differs = node->kind == OP_ADD && i > 0 && own != output[channel];
            output[channel] = differs ? LESSER(own, output[channel]) : own;
            lost |= differs;
        }
        output += node->kind == OP_CONCAT ? width : 0;
    }
    if (lost)
        log_note("  starts out changed, as it adds a newly gated layer to another: %s", node->name);
}

static void part_losses(const Graph *graph, const Node *node, float **losses) {
    const float *whole = losses[node->inputs[0]];
    for (int i = 0; i < node->output_count; whole += OUTPUT(graph, node, i++)->shape.channels)
        memcpy(losses[node->outputs[i]], whole, OUTPUT(graph, node, i)->shape.channels * sizeof *whole);
}

// A new gate or mask is set to exactly a half, and the loaded weights that read what it scales are doubled. The network
// then computes what the source did, and its BN statistics still hold. A loss is the factor by which a channel shrank.
static void make_up_for_gates(Model *model, const Graph *source) {
    const Graph *graph = &model->graph;
    float **losses = NEW(float *, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++) {
        losses[i] = NEW(float, graph->tensors[i].shape.channels);
        for (int channel = 0; channel < graph->tensors[i].shape.channels; channel++)
            losses[i][channel] = 1;
    }
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int gate = fresh_gate(graph, node, source);
        if (gate != NONE)
            model_clear_node(model, gate);
        float loss = gate == NONE ? 1 : 2;
        ChannelRule rule = op_of(node->kind)->channels;
        bool weighs = rule == CHANNELS_STARTED || node->kind == OP_DEPTHWISE;
        if (weighs && fate_of(graph, node->parameters[CONV_WEIGHT], source) == FATE_LOADED)
            multiply_weights(model, node, losses[node->inputs[0]], loss);
        else if (!weighs && (rule == CHANNELS_SHARED || rule == CHANNELS_JOINED))
            pass_losses(graph, node, losses, loss);
        else if (rule == CHANNELS_PARTED)
            part_losses(graph, node, losses);
    }
    for (int i = 0; i < graph->tensor_count; i++)
        free(losses[i]);
    free(losses);
}

bool model_transfer(Model *model, const Model *source, const char *source_path, Error *error) {
    if (!check_worthwhile(model, source, source_path, error))
        return false;
    const Graph *graph = &model->graph, *from = &source->graph;
    int loaded = 0;
    for (int i = 0; i < graph->parameter_count; i++) {
        if (fate_of(graph, i, from) != FATE_LOADED)
            continue;
        const Parameter *ours = &graph->parameters[i],
                        *theirs = &from->parameters[graph_find_parameter(from, ours->name)];
        memcpy(model->values + ours->offset, source->values + theirs->offset, shape_count(ours->shape) * sizeof(float));
        loaded++;
    }
    log_note("Loaded %d of %d tensors from %s", loaded, graph->parameter_count, source_path);
    bool classes = graph->heads.class_count != from->heads.class_count;
    char *other_head = text_format(
        "not loaded, being made for %d %s, not %d", classes ? from->heads.class_count : from->heads.anchor_count,
        classes ? "classes" : "anchors a level", classes ? graph->heads.class_count : graph->heads.anchor_count);
    report(graph, from, FATE_OTHER_HEAD, other_head);
    report(graph, from, FATE_RESHAPED, "not loaded, having another shape there");
    report(graph, from, FATE_ABSENT, "not loaded, being absent there");
    report(from, graph, FATE_ABSENT, "unused, being absent from the cfg");
    free(other_head);
    make_up_for_gates(model, from);
    return true;
}
