#include "nn/blocks/builder.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_NODES = 4096, MOST_VALUES = 500000000 };

Name name_of(const char *format, ...) {
    Name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

static Name within(const char *outer, const char *inner) {
    return name_of("%s%s%s", outer, *outer && *inner ? "." : "", inner);
}

void builder_fail(Builder *builder, const char *format, ...) {
    if (builder->failed)
        return;
    Error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    builder->failed = !FAIL_AT(builder->section, builder->error, "layer %s: %s", builder->layer, cause.message);
}

int read_integer(Builder *builder, const char *key, int least, int most, int otherwise) {
    Error later;
    if (!cfg_integer(builder->section, key, least, most, &otherwise, builder->failed ? &later : builder->error))
        builder->failed = true;
    return otherwise;
}

int read_filters(Builder *builder) {
    int filters = read_integer(builder, "filters", 1, MOST_FILTERS, 0);
    if (!filters)
        builder_fail(builder, "[%s] needs filters=", builder->section->kind);
    if (builder->darknet)
        return filters;
    // The slack keeps a multiple that float32 holds a little high, such as 0.1, from rounding up a step.
    return GREATER(8, 8 * (int)ceil(filters * (double)builder->width_multiple / 8 - 1e-4));
}

int read_repeats(Builder *builder) {
    int repeats = read_integer(builder, "repeats", 1, 64, 1);
    return repeats == 1 ? 1 : GREATER(1, (int)lrintf((float)repeats * builder->depth_multiple));
}

int stated_width(Builder *builder, Name name, int least, int most, int otherwise) {
    if (!builder->failed && builder->widths)
        builder->failed = !cfg_integer(builder->widths, within(builder->layer, name.text).text, least, most, &otherwise,
                                       builder->error);
    return otherwise;
}

bool read_activation(Section *section, const char *key, Activation *activation, Error *error) {
    static const char *const words[] = {
        [ACTIVATION_LINEAR] = "linear", [ACTIVATION_SILU] = "silu",           [ACTIVATION_RELU] = "relu",
        [ACTIVATION_LEAKY] = "leaky",   [ACTIVATION_HARDSWISH] = "hardswish", [ACTIVATION_SIGMOID] = "sigmoid",
        [ACTIVATION_MISH] = "mish"};
    _Static_assert(COUNT_OF(words) == ACTIVATION_COUNT, "each activation has a word");
    int choice = (int)*activation;
    bool ok = cfg_choice(section, key, words, ACTIVATION_COUNT, &choice, error);
    *activation = (Activation)choice;
    return ok;
}

int stride_of(Builder *builder, int tensor) {
    const Tensor *map = &builder->graph->tensors[tensor];
    Shape input = builder->graph->tensors[builder->graph->input].shape;
    int stride = input.height / map->shape.height;
    if (stride * map->shape.height != input.height || stride * map->shape.width != input.width)
        builder_fail(builder,
                     "%s is %d cells wide on a %d-pixel input, which is no whole stride; check pad= before it, and %s "
                     "in [net]",
                     map->name, map->shape.width, input.width, builder->darknet ? "width= and height=" : "size=");
    return stride;
}

int width_of(const Builder *builder, int tensor) {
    return builder->failed ? 0 : builder->graph->tensors[tensor].shape.channels;
}

int channels_of(Builder *builder, int tensor) {
    builder->sized_by_input = true;
    return width_of(builder, tensor);
}

static Node start_node(const Builder *builder, OpKind kind, Name name, Attributes attributes, int x) {
    Node node = {
        .kind = kind, .line = builder->section->line, .attributes = attributes, .input_count = 1, .inputs = {x}};
    name = within(builder->layer, name.text);
    memcpy(node.name, name.text, sizeof node.name);
    return node;
}

static void add_parameter(Builder *builder, Node *node, const char *suffix, Role role, Shape shape) {
    node->parameters[node->parameter_count++] =
        graph_add_parameter(builder->graph, within(node->name, suffix).text, role, shape);
}

static int finish_node(Builder *builder, Node node) {
    Graph *graph = builder->graph;
    if (graph->node_count == MOST_NODES || graph->value_count > MOST_VALUES)
        builder_fail(builder, "a model may have at most %d operations and %d parameters", MOST_NODES, MOST_VALUES);
    if (builder->failed)
        return NONE;
    if (!node.output_count)
        node.outputs[node.output_count++] = graph_add_tensor(graph, (Shape){0}, TYPE_F32);
    graph_insert_node(graph, graph->node_count, node);
    Error cause;
    if (!graph_shape_node(graph, &node, TYPE_F32, &cause))
        builder_fail(builder, "%s", cause.message);
    else if (graph->tensors[node.outputs[0]].shape.channels > 4 * MOST_FILTERS)
        builder_fail(builder, "a layer may have at most %d channels", 4 * MOST_FILTERS);
    return node.outputs[0];
}

int build_op(Builder *builder, OpKind kind, Attributes attributes, const int *inputs, int count) {
    Node node = start_node(builder, kind, (Name){""}, attributes, NONE);
    node.input_count = count;
    memcpy(node.inputs, inputs, count * sizeof *inputs);
    return finish_node(builder, node);
}

int build_input(Builder *builder, int width, int height) {
    builder->layer = "input";
    builder->graph->input = graph_add_tensor(builder->graph, (Shape){1, height, width, 3}, TYPE_U8);
    return build_op(builder, OP_PIXELS, (Attributes){.size = 3, .stride = 1}, &builder->graph->input, 1);
}

void build_split(Builder *builder, Attributes attributes, int x, const int *widths, int count, int *parts) {
    Node node = start_node(builder, OP_SPLIT, (Name){""}, attributes, x);
    for (int i = 0; i < count; i++)
        parts[i] = node.outputs[node.output_count++] =
            graph_add_tensor(builder->graph, (Shape){.channels = widths[i]}, TYPE_F32);
    finish_node(builder, node);
}

static int finish_conv(Builder *builder, Node node, int filters, bool bias) {
    Shape weight = {node.kind == OP_DEPTHWISE ? 1 : filters, node.attributes.size, node.attributes.size,
                    width_of(builder, node.inputs[0])};
    add_parameter(builder, &node, "weight", ROLE_WEIGHT, weight);
    if (bias)
        add_parameter(builder, &node, "bias", ROLE_BIAS, (Shape){1, 1, 1, filters});
    return finish_node(builder, node);
}

static int build_offsets(Builder *builder, Name name, int x, Attributes window) {
    window.deformable = false;
    Node node = start_node(builder, OP_CONV, within(name.text, "offset"), window, x);
    return finish_conv(builder, node, 3 * window.size * window.size, true);
}

int build_conv(Builder *builder, Name name, int x, int filters, Attributes attributes, bool bias) {
    Node node = start_node(builder, OP_CONV, name, attributes, x);
    if (!attributes.precise)
        filters = stated_width(builder, name, 1, MOST_FILTERS, filters);
    node.sized_by_input = builder->sized_by_input;
    node.starts_branch = builder->in_new_branch;
    builder->in_new_branch = false;
    if (attributes.deformable)
        node.inputs[node.input_count++] = build_offsets(builder, name, x, attributes);
    return finish_conv(builder, node, filters, bias);
}

int build_pointwise(Builder *builder, Name name, int x, int filters, bool bias) {
    return build_conv(builder, name, x, filters, (Attributes){.size = 1, .stride = 1}, bias);
}

int build_depthwise(Builder *builder, Name name, int x, Attributes window, bool bias) {
    return finish_conv(builder, start_node(builder, OP_DEPTHWISE, name, window, x), width_of(builder, x), bias);
}

int build_batchnorm(Builder *builder, Name name, int x) {
    Attributes attributes = {.epsilon = builder->darknet ? DARKNET_EPSILON : 1e-3f, .momentum = 0.03f};
    Node node = start_node(builder, OP_BATCHNORM, name, attributes, x);
    Shape shape = {1, 1, 1, width_of(builder, x)};
    add_parameter(builder, &node, "weight", ROLE_GAMMA, shape);
    add_parameter(builder, &node, "bias", ROLE_BIAS, shape);
    add_parameter(builder, &node, "running_mean", ROLE_MEAN, shape);
    add_parameter(builder, &node, "running_var", ROLE_VARIANCE, shape);
    return finish_node(builder, node);
}

int build_activation(Builder *builder, Activation activation, int x) {
    if (activation == ACTIVATION_LINEAR)
        return x;
    return build_op(builder, OP_ACTIVATION, (Attributes){.activation = activation}, &x, 1);
}

bool start_branch(Builder *builder, Name name) {
    builder->in_new_branch = stated_width(builder, within(name.text, "conv"), 0, MOST_FILTERS, 1) > 0;
    return builder->in_new_branch;
}

int build_strided_unit(Builder *builder, Name name, int x, int filters, Attributes window) {
    x = build_conv(builder, within(name.text, "conv"), x, filters, window, false);
    return build_activation(builder, builder->activation, build_batchnorm(builder, within(name.text, "bn"), x));
}

int build_unit(Builder *builder, Name name, int x, int filters, int size) {
    return build_strided_unit(builder, name, x, filters, (Attributes){.size = size, .stride = 1, .pad = size / 2});
}
