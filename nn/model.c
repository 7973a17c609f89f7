#include "nn/model.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "nn/blocks/blocks.h"
#include "nn/blocks/darknet.h"
#include "nn/graph/cfg_names.h"

#include <math.h>
#include <string.h>

static char **copy_names(char *const *names, int count) {
    char **copy = NEW(char *, count);
    for (int i = 0; i < count; i++)
        copy[i] = names ? text_copy(names[i]) : text_format("%d", i);
    return copy;
}

Cfg *model_read_cfg(const char *path, double width, Error *error) {
    char *found = cfg_resolve(path, CFG_NETWORK, error);
    Cfg *cfg = found ? cfg_read(found, error) : NULL;
    free(found);
    if (cfg && width > 0 && cfg_is_darknet(cfg)) {
        cfg_free(cfg);
        return FAIL_NULL(error, "%s: is a darknet cfg, which states each layer's filters; it takes no --width", path);
    }
    if (cfg && width > 0) {
        char *text = text_format("%g", width);
        cfg_set(cfg, "net", "width_multiple", text);
        free(text);
    }
    return cfg;
}

static bool build_graph(Model *model, Cfg *cfg, int class_count, Error *error) {
    if (!cfg_is_darknet(cfg))
        return network_build(cfg, class_count, &model->graph, &model->size, error);
    DarknetInput input;
    if (!darknet_read_input(cfg, &input, error))
        return false;
    model->size = GREATER(input.width, input.height);
    model->stretch_width = input.letterboxed ? 0 : input.width;
    model->stretch_height = input.letterboxed ? 0 : input.height;
    return darknet_build(cfg, input, class_count, &model->graph, error);
}

Model *model_build(Cfg *cfg, int class_count, char *const *class_names, Error *error) {
    if (class_count < 1 || class_count > MOST_CLASSES)
        return FAIL_NULL(error, "a model has 1 to %d classes, not %d", MOST_CLASSES, class_count);
    Model *model = NEW(Model, 1);
    if (!build_graph(model, cfg, class_count, error)) {
        model_free(model);
        return NULL;
    }
    model->cfg = cfg_print(cfg);
    model->values = NEW(float, model->graph.value_count);
    model->class_names = copy_names(class_names, class_count);
    return model;
}

Model *model_from_text(const char *text, const char *path, int class_count, char *const *class_names, Error *error) {
    Cfg *cfg = cfg_parse(text, "its cfg", error);
    Model *model = cfg ? model_build(cfg, class_count, class_names, error) : NULL;
    cfg_free(cfg);
    if (!model)
        error_prefix(error, "%s", path);
    return model;
}

bool model_check_cfg(const char *path, double width, Error *error) {
    Cfg *cfg = model_read_cfg(path, width, error);
    if (!cfg)
        return false;
    Model *model = model_build(cfg, 1, NULL, error);
    bool ok = model != NULL;
    model_free(model);
    cfg_free(cfg);
    return ok;
}

Model *model_copy(const Model *model) {
    Model *copy = NEW(Model, 1);
    *copy = (Model){.cfg = text_copy(model->cfg),
                    .graph = graph_copy(&model->graph),
                    .values = duplicate(model->values, model->graph.value_count, sizeof(float)),
                    .class_names = copy_names(model->class_names, model->graph.heads.class_count),
                    .size = model->size,
                    .stretch_width = model->stretch_width,
                    .stretch_height = model->stretch_height,
                    .split = model->split ? text_copy(model->split) : NULL};
    for (int i = 0; model->spreads && i < model->graph.node_count; i++)
        if (model->spreads[i])
            model_set_spreads(copy, i, model->spreads[i]);
    return copy;
}

void model_free(Model *model) {
    if (!model)
        return;
    for (int i = 0; model->class_names && i < model->graph.heads.class_count; i++)
        free(model->class_names[i]);
    model_drop_spreads(model);
    graph_free(&model->graph);
    free(model->class_names);
    free(model->cfg);
    free(model->values);
    free(model->split);
    free(model);
}

int model_spread_count(const Model *model, int index) {
    return model->graph.parameters[model->graph.nodes[index].parameters[CONV_WEIGHT]].shape.channels;
}

void model_set_spreads(Model *model, int index, const Spread *spreads) {
    if (!model->spreads)
        model->spreads = NEW(Spread *, model->graph.node_count);
    Spread *old = model->spreads[index];
    model->spreads[index] = spreads ? duplicate(spreads, model_spread_count(model, index), sizeof *spreads) : NULL;
    free(old);
    if (!model_int8_count(model))
        model_drop_spreads(model);
}

void model_drop_spreads(Model *model) {
    for (int i = 0; model->spreads && i < model->graph.node_count; i++)
        free(model->spreads[i]);
    free(model->spreads);
    model->spreads = NULL;
}

int model_int8_count(const Model *model) {
    int count = 0;
    for (int i = 0; model->spreads && i < model->graph.node_count; i++)
        count += model->spreads[i] != NULL;
    return count;
}

static void initialize_conv(Model *model, const Node *node, uint64_t seed) {
    Shape weight = model->graph.parameters[node->parameters[CONV_WEIGHT]].shape;
    double bound = 1 / sqrt((double)weight.height * weight.width * (node->kind == OP_DEPTHWISE ? 1 : weight.channels));
    for (int i = 0; i < node->parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[node->parameters[i]];
        Random random = {seed};
        for (const char *letter = parameter->name; *letter; letter++)
            random = random_stream(random.state, (unsigned char)*letter);
        for (size_t j = 0; j < shape_count(parameter->shape); j++)
            model->values[parameter->offset + j] = (float)random_uniform(&random, -bound, bound);
    }
}

// Starts each head at the odds of about eight objects in a 640-pixel image, spread over the classes.
static void set_head_priors(Model *model, int level) {
    const Graph *graph = &model->graph;
    const Heads *heads = &graph->heads;
    const Node *head = &graph->nodes[graph_producer(graph, graph->outputs[level])];
    float *bias = model->values + graph->parameters[head->parameters[CONV_BIAS]].offset;
    for (int anchor = 0; anchor < heads->anchor_count; anchor++, bias += BOX_FIELDS + heads->class_count) {
        bias[BOX_FIELDS - 1] += (float)log(8 / pow(640.0 / heads->strides[level], 2));
        for (int i = 0; i < heads->class_count; i++)
            bias[BOX_FIELDS + i] += (float)log(0.6 / (heads->class_count - 0.99999));
    }
}

void model_clear_node(Model *model, int index) {
    const Node *node = &model->graph.nodes[index];
    for (int i = 0; i < node->parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[node->parameters[i]];
        memset(model->values + parameter->offset, 0, shape_count(parameter->shape) * sizeof(float));
    }
}

void model_initialize(Model *model, uint64_t seed) {
    const Graph *graph = &model->graph;
    for (int i = 0; i < graph->parameter_count; i++) {
        const Parameter *parameter = &graph->parameters[i];
        for (size_t j = 0; j < shape_count(parameter->shape); j++)
            model->values[parameter->offset + j] = parameter->role == ROLE_GAMMA || parameter->role == ROLE_VARIANCE;
    }
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].kind == OP_CONV || graph->nodes[i].kind == OP_DEPTHWISE)
            initialize_conv(model, &graph->nodes[i], seed);
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].attributes.deformable)
            model_clear_node(model, graph_producer(graph, graph->nodes[i].inputs[1]));
    for (int level = 0; level < graph->heads.level_count; level++)
        set_head_priors(model, level);
}

bool model_check_size(const Model *model, int size, Error *error) {
    int stride = graph_largest_stride(&model->graph), below = GREATER(size / stride, 1) * stride;
    if (size > MOST_INPUT_SIDE)
        return FAIL(error, "size %d is over the limit of %d", size, MOST_INPUT_SIDE);
    return size == below || FAIL(error, "size %d is not a multiple of the model's stride, %d; use %d or %d", size,
                                 stride, below, below + stride);
}

bool model_input_shape(const Model *model, int size, int *width, int *height) {
    int longer = GREATER(model->stretch_width, model->stretch_height), stride = graph_largest_stride(&model->graph);
    *width = *height = size;
    if (!longer)
        return false;
    double scale = (double)size / longer / stride;
    *width = stride * GREATER(1, (int)lround(model->stretch_width * scale));
    *height = stride * GREATER(1, (int)lround(model->stretch_height * scale));
    return true;
}

Summary model_summary(const Model *model, int size) {
    Summary summary = {0};
    Graph graph = graph_copy(&model->graph);
    for (int i = 0; i < graph.parameter_count; i++) {
        const Parameter *parameter = &graph.parameters[i];
        if (!parameter_is_statistic(parameter))
            summary.parameters += shape_count(parameter->shape);
        if (parameter->role == ROLE_GAMMA)
            summary.channels += parameter->shape.channels;
    }
    Error ignored;
    int width, height;
    model_input_shape(model, size, &width, &height);
    if (graph_resize(&graph, 1, height, width, TYPE_F32, &ignored))
        for (int i = 0; i < graph.node_count; i++)
            summary.gflops += 1e-9 * node_cost(&graph, &graph.nodes[i]).flops;
    graph_free(&graph);
    return summary;
}
