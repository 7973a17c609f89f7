#include "nn/layers.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

static size_t trained_values(const Graph *graph, const Node *node) {
    size_t count = 0;
    for (int i = 0; i < node->parameter_count; i++) {
        const Parameter *parameter = &graph->parameters[node->parameters[i]];
        if (!parameter_is_statistic(parameter))
            count += shape_count(parameter->shape);
    }
    return count;
}

// Every head belongs to the last section.
static const char *kind_of_layer(const Cfg *cfg, int layer) {
    const char *kind = "";
    for (int i = 1; i < cfg->section_count && layer >= 0; i++) {
        if (strcmp(cfg->sections[i].kind, "widths") == 0)
            continue;
        kind = cfg->sections[i].kind;
        layer--;
    }
    return kind;
}

// The last one, if none has a name.
static const Tensor *named_output(const Graph *graph, const Node *node) {
    int index = 0;
    while (index + 1 < node->output_count && !graph->tensors[node->outputs[index]].name[0])
        index++;
    return &graph->tensors[node->outputs[index]];
}

// A layer's nodes are consecutive, and end with the one whose output has its name.
static Layer *gather(const Graph *graph, const Cfg *cfg, int *count) {
    Layer *layers = NEW(Layer, graph->node_count), *layer = layers;
    bool darknet = cfg_is_darknet(cfg);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const Tensor *output = named_output(graph, node);
        layer->parameters += trained_values(graph, node);
        layer->gflops += 1e-9 * node_cost(graph, node).flops;
        if (!output->name[0] && !node->attributes.precise)
            continue;
        memcpy(layer->name, output->name[0] ? output->name : node->name, NAME_SIZE);
        if (darknet) // its layers are named by kind and number, and some have no nodes
            memcpy(layer->kind, layer->name, strcspn(layer->name, "_"));
        else
            snprintf(layer->kind, sizeof layer->kind, "%s", kind_of_layer(cfg, (int)(layer - layers)));
        layer->shape = output->shape;
        layer++;
    }
    *count = (int)(layer - layers);
    return layers;
}

Layer *model_layers(const Model *model, int size, int *count, Error *error) {
    Cfg *cfg = cfg_parse(model->cfg, "the model's cfg", error);
    if (!cfg)
        return NULL;
    Graph graph = graph_copy(&model->graph);
    int width, height;
    model_input_shape(model, size, &width, &height);
    Layer *layers = graph_resize(&graph, 1, height, width, TYPE_F32, error) ? gather(&graph, cfg, count) : NULL;
    graph_free(&graph);
    cfg_free(cfg);
    return layers;
}
