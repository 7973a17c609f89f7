// Tensors that only move values (through concats, splits, pooling and upsampling) share one coding, and are u8 if
// int8 convolutions alone compute from them. Elsewhere, OP_REQUANTIZE stands between floats and bytes.
#include "base/memory.h"
#include "nn/ops/op.h"
#include "nn/passes/passes.h"

#include <math.h>
#include <string.h>

// What the model has measured of this node's input, in the model's channels. Parameters keep their indices.
static const Spread *calibration_of(const Model *model, const Node *node) {
    for (int i = 0; node->kind == OP_CONV && i < model->graph.node_count; i++)
        if (model->spreads[i] && model->graph.nodes[i].parameters[CONV_WEIGHT] == node->parameters[CONV_WEIGHT])
            return model->spreads[i];
    return NULL;
}

static bool only_moves(const Node *node) {
    return node->kind == OP_CONCAT || node->kind == OP_SPLIT || node->kind == OP_MAXPOOL || node->kind == OP_UPSAMPLE;
}

// Whether an int8 convolution has measured this very tensor. What a pool's readers measure would clip a residual.
static bool is_measured(const Graph *graph, const Model *model, int tensor) {
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++)
        if (node->inputs[0] == tensor && calibration_of(model, node))
            return true;
    return false;
}

static bool *find_byte_tensors(const Graph *graph, const Model *model) {
    bool *bytes = NEW(bool, graph->tensor_count);
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++)
        for (int i = 0; i < (only_moves(node) ? node->input_count : calibration_of(model, node) != NULL); i++)
            bytes[node->inputs[i]] = !INPUT(graph, node, i)->kept;
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++)
        for (int i = 0; !only_moves(node) && i < node->input_count; i++)
            bytes[node->inputs[i]] &= calibration_of(model, node) && is_measured(graph, model, node->inputs[i]);
    for (int level = 0; level < graph->heads.level_count; level++)
        bytes[graph->outputs[level]] = false;
    for (bool changed = true; changed;) {
        changed = false;
        for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++)
            for (int i = 0; only_moves(node) && i < node->input_count; i++)
                for (int j = 0; j < node->output_count; j++)
                    if (bytes[node->inputs[i]] != bytes[node->outputs[j]]) {
                        bytes[node->inputs[i]] = bytes[node->outputs[j]] = false;
                        changed = true;
                    }
    }
    return bytes;
}

static int add_parameter(Graph *graph, const Node *node, int rows, int channels) {
    int index = graph_add_parameter(graph, node->name, ROLE_MEAN, (Shape){1, 1, rows, channels});
    size_t count = (size_t)rows * channels;
    int *origin = graph->parameters[index].origin = NEW(int, count);
    for (size_t i = 0; i < count; i++)
        origin[i] = NONE;
    return index;
}

static void add_scales(Graph *graph, Node *node) {
    int channels = OUTPUT(graph, node, 0)->shape.channels;
    if (node->parameter_count <= CONV_BIAS)
        node->parameters[CONV_BIAS] = add_parameter(graph, node, 1, channels);
    node->parameters[CONV_SCALES] = add_parameter(graph, node, SCALES_ROWS, channels);
    node->parameter_count = CONV_SCALES + 1;
}

static void insert_conversion(Graph *graph, int place, const Node *beside, int floats, int bytes) {
    Node node = {.kind = OP_REQUANTIZE, .input_count = 1, .output_count = 1, .inputs = {floats}, .outputs = {bytes}};
    memcpy(node.name, beside->name, NAME_SIZE);
    node.parameters[CONV_WEIGHT] = add_parameter(graph, &node, 0, 0);
    add_scales(graph, &node);
    graph_insert_node(graph, place, node);
}

static bool writes_bytes(const Graph *graph, const Model *model, const Node *node) {
    int reader = node->kind == OP_PIXELS ? graph_sole_reader(graph, node->outputs[0]) : NONE;
    return only_moves(node) || calibration_of(model, node) ||
           (reader != NONE && calibration_of(model, &graph->nodes[reader]));
}

static void set_types(Graph *graph, const Model *model) {
    bool *bytes = find_byte_tensors(graph, model);
    int *copies = NEW(int, graph->tensor_count); // of float tensors, as bytes; 0 is the input's index, and so none's
    for (int index = 0; index < graph->node_count; index++) {
        Node node = graph->nodes[index];
        int x = node.inputs[0], y = node.outputs[0];
        if (calibration_of(model, &node) && !bytes[x]) {
            if (!copies[x]) {
                copies[x] = graph_add_tensor(graph, graph->tensors[x].shape, TYPE_U8);
                insert_conversion(graph, index++, &node, x, copies[x]);
            }
            graph->nodes[index].inputs[0] = copies[x];
        }
        if (bytes[y] && !writes_bytes(graph, model, &node)) {
            int floats = graph_add_tensor(graph, graph->tensors[y].shape, graph->tensors[y].type);
            graph->nodes[index++].outputs[0] = floats;
            insert_conversion(graph, index, &node, floats, y);
        }
        for (int i = 0; i < node.output_count; i++)
            if (bytes[node.outputs[i]])
                OUTPUT(graph, &node, i)->type = TYPE_U8;
    }
    free(bytes);
    free(copies);
}

static bool widen(Spread *spread, Spread other) {
    bool wider = other.low < spread->low || other.high > spread->high;
    spread->low = fminf(spread->low, other.low);
    spread->high = fmaxf(spread->high, other.high);
    return wider;
}

// The first filter's origins tell which of the model's channels each one is, after padding and the stem's rewrite.
static void take_calibration(const Graph *graph, const Model *model, const Node *conv, Spread *spreads) {
    const Parameter *weight = PARAMETER(graph, conv, CONV_WEIGHT), *own = PARAMETER(&model->graph, conv, CONV_WEIGHT);
    const Spread *measured = calibration_of(model, conv);
    bool pixels = graph->nodes[graph_producer(graph, conv->inputs[0])].kind == OP_PIXELS;
    for (int i = 0; i < weight->shape.channels; i++) {
        if (weight->origin[i] == NONE)
            continue;
        Spread spread = measured[(weight->origin[i] - own->offset) % own->shape.channels];
        widen(&spreads[i], pixels ? (Spread){0, 1, 0} : spread);
        spreads[i].mean = spread.mean;
    }
}

static bool share_ranges(const Graph *graph, const Node *node, Spread *const *spreads) {
    bool splits = node->kind == OP_SPLIT, changed = false;
    const int *parts = splits ? node->outputs : node->inputs;
    Spread *whole = spreads[splits ? node->inputs[0] : node->outputs[0]];
    for (int part = 0; whole && part < (splits ? node->output_count : node->input_count); part++)
        for (int i = 0; i < graph->tensors[parts[part]].shape.channels; i++, whole++) {
            changed |= widen(whole, spreads[parts[part]][i]);
            changed |= widen(&spreads[parts[part]][i], *whole);
        }
    return changed;
}

Spread **quantize_convs(Graph *graph, const Model *model) {
    set_types(graph, model);
    Spread **spreads = NEW(Spread *, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i].type == TYPE_U8 && i != graph->input)
            spreads[i] = NEW(Spread, graph->tensors[i].shape.channels);
    for (Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++) {
        if (!calibration_of(model, node))
            continue;
        take_calibration(graph, model, node, spreads[node->inputs[0]]);
        add_scales(graph, node);
        node->parameters[node->parameter_count++] =
            add_parameter(graph, node, 1, INPUT(graph, node, 0)->shape.channels);
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++)
            changed |= only_moves(node) && share_ranges(graph, node, spreads);
    }
    return spreads;
}
