#include "nn/graph/graph.h"

#include "base/memory.h"
#include "nn/ops/op.h"

#include <stdio.h>
#include <string.h>

Graph graph_copy(const Graph *graph) {
    Graph copy = {.value_count = graph->value_count, .input = graph->input, .heads = graph->heads};
    memcpy(copy.outputs, graph->outputs, sizeof copy.outputs);
    for (int i = 0; i < graph->tensor_count; i++)
        APPEND(copy.tensors, copy.tensor_count, graph->tensors[i]);
    for (int i = 0; i < graph->node_count; i++)
        APPEND(copy.nodes, copy.node_count, graph->nodes[i]);
    for (int i = 0; i < graph->parameter_count; i++) {
        Parameter parameter = graph->parameters[i];
        if (parameter.origin)
            parameter.origin = duplicate(parameter.origin, shape_count(parameter.shape), sizeof(int));
        APPEND(copy.parameters, copy.parameter_count, parameter);
    }
    return copy;
}

void graph_free(Graph *graph) {
    for (int i = 0; i < graph->parameter_count; i++)
        free(graph->parameters[i].origin);
    free(graph->tensors);
    free(graph->nodes);
    free(graph->parameters);
    *graph = (Graph){0};
}

int graph_add_tensor(Graph *graph, Shape shape, Type type) {
    APPEND(graph->tensors, graph->tensor_count, (Tensor){.shape = shape, .type = type, .parent = NONE});
    return graph->tensor_count - 1;
}

int graph_add_parameter(Graph *graph, const char *name, Role role, Shape shape) {
    Parameter parameter = {.role = role, .shape = shape, .offset = graph->value_count};
    snprintf(parameter.name, sizeof parameter.name, "%s", name);
    graph->value_count += shape_count(shape);
    APPEND(graph->parameters, graph->parameter_count, parameter);
    return graph->parameter_count - 1;
}

int graph_insert_node(Graph *graph, int place, Node node) {
    APPEND(graph->nodes, graph->node_count, node);
    memmove(graph->nodes + place + 1, graph->nodes + place, (graph->node_count - 1 - place) * sizeof node);
    graph->nodes[place] = node;
    return place;
}

void graph_remove_node(Graph *graph, int index) {
    memmove(graph->nodes + index, graph->nodes + index + 1, (--graph->node_count - index) * sizeof(Node));
}

int graph_find_tensor(const Graph *graph, const char *name) {
    for (int i = 0; *name && i < graph->tensor_count; i++)
        if (strcasecmp(graph->tensors[i].name, name) == 0)
            return i;
    return NONE;
}

int graph_find_parameter(const Graph *graph, const char *name) {
    for (int i = 0; i < graph->parameter_count; i++)
        if (strcmp(graph->parameters[i].name, name) == 0)
            return i;
    return NONE;
}

int graph_layer_end(const Graph *graph, int first) {
    const char *name = graph->parameters[first].name;
    int end = first;
    while (end < graph->parameter_count && strncmp(graph->parameters[end].name, name, strcspn(name, ".") + 1) == 0)
        end++;
    return end;
}

static int occurrences(const int *tensors, int count, int tensor) {
    int found = 0;
    for (int i = 0; i < count; i++)
        found += tensors[i] == tensor;
    return found;
}

bool node_reads(const Node *node, int tensor) {
    return occurrences(node->inputs, node->input_count, tensor) > 0;
}

bool node_writes(const Node *node, int tensor) {
    return occurrences(node->outputs, node->output_count, tensor) > 0;
}

int graph_producer(const Graph *graph, int tensor) {
    for (int i = 0; i < graph->node_count; i++)
        if (node_writes(&graph->nodes[i], tensor))
            return i;
    return NONE;
}

int graph_sole_reader(const Graph *graph, int tensor) {
    int reader = NONE, reads = 0;
    for (int i = 0; i < graph->node_count; i++) {
        int found = occurrences(graph->nodes[i].inputs, graph->nodes[i].input_count, tensor);
        reads += found;
        reader = found ? i : reader;
    }
    return reads == 1 && !graph->tensors[tensor].kept ? reader : NONE;
}

bool graph_shape_node(Graph *graph, const Node *node, Type precision, Error *error) {
    for (int i = 0; i < node->output_count; i++)
        graph->tensors[node->outputs[i]].type = precision;
    return op_of(node->kind)->shape(graph, node, error);
}

bool graph_resize(Graph *graph, int batch, int height, int width, Type precision, Error *error) {
    graph->tensors[graph->input].shape = (Shape){batch, height, width, 3};
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++) {
        if (!graph_shape_node(graph, node, precision, error)) {
            error_prefix(error, "layer %s (cfg line %d), on a %dx%d input", node->name, node->line, width, height);
            return false;
        }
    }
    return true;
}

int graph_largest_stride(const Graph *graph) {
    return graph->heads.strides[graph->heads.level_count - 1];
}

static double tensor_bytes(const Graph *graph, const int *tensors, int count) {
    double bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += (double)(shape_count(graph->tensors[tensors[i]].shape) * type_size(graph->tensors[tensors[i]].type));
    return bytes;
}

Cost node_cost(const Graph *graph, const Node *node) {
    const Op *op = op_of(node->kind);
    Cost cost = {op->flops ? op->flops(graph, node) : 0, tensor_bytes(graph, node->inputs, node->input_count) +
                                                             tensor_bytes(graph, node->outputs, node->output_count)};
    for (int i = 0; i < node->parameter_count; i++)
        cost.bytes += (double)(shape_count(graph->parameters[node->parameters[i]].shape) * sizeof(float));
    return cost;
}
