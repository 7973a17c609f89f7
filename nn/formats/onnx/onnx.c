#include "nn/formats/onnx/onnx.h"

#include "base/escape.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/onnx/parts.h"
#include "nn/math/detect.h"
#include "nn/passes/passes.h"

#include <glib.h>

int onnx_box_count(const Model *model, const OnnxOptions *options) {
    const Heads *heads = &model->graph.heads;
    int cells = 0;
    for (int level = 0; level < heads->level_count; level++)
        cells += (options->height / heads->strides[level]) * (options->width / heads->strides[level]);
    return cells * heads->anchor_count;
}

// Leaves only nodes that have an export rule and that a head needs.
static bool rewrite(Model *model, const OnnxOptions *options, Error *error) {
    Graph *graph = &model->graph;
    if (!model_check_size(model, options->width, error) || !model_check_size(model, options->height, error) ||
        !graph_resize(graph, 1, options->height, options->width, TYPE_F32, error))
        return false;
    for (int level = 0; level < graph->heads.level_count; level++)
        graph->tensors[graph->outputs[level]].kept = true;
    drop_dead_nodes(graph);
    absorb_batchnorms(model);
    split_deformable_convs(graph);
    return true;
}

// YOLOv5's loader runs this as Python.
static GString *names_as_dictionary(const Model *model) {
    GString *text = g_string_new("{");
    for (int i = 0; i < model->graph.heads.class_count; i++) {
        char *name = escape_python(model->class_names[i]);
        g_string_append_printf(text, "%s%d: '%s'", i ? ", " : "", i, name);
        free(name);
    }
    return g_string_append_c(text, '}');
}

static bool write_file(const Model *model, const OnnxOptions *options, const char *path, Error *error) {
    const Graph *graph = &model->graph;
    Port input = {"images", NUMBERS(options->batch, 3, options->height, options->width)};
    Port output = {"output0", NUMBERS(options->batch, onnx_box_count(model, options), head_fields(&graph->heads))};
    Value *tensors = NEW(Value, graph->tensor_count);
    Exporter *exporter = onnx_writer_create();
    exporter->graph = graph;
    exporter->values = model->values;
    exporter->tensors = tensors;
    exporter->element = options->precision == TYPE_F16 ? ELEMENT_F16 : ELEMENT_F32;
    exporter->batch = options->batch;
    tensors[graph->input] = input.name;
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++) {
        exporter->scope = node->name;
        tensors[node->outputs[0]] = op_of(node->kind)->write_onnx(exporter, node);
    }
    exporter->scope = "boxes";
    write_boxes(exporter);

    char *stride = text_format("%d", graph_largest_stride(graph));
    GString *names = names_as_dictionary(model);
    const Note notes[] = {{"stride", stride}, {"names", names->str}};
    bool ok = onnx_writer_save(exporter, input, output, notes, COUNT_OF(notes), path, error);
    g_string_free(names, TRUE);
    free(stride);
    onnx_writer_free(exporter);
    free(tensors);
    return ok;
}

bool onnx_write(const Model *model, const OnnxOptions *options, const char *path, Error *error) {
    // The engine's limit, which also keeps a deformable convolution's places within int32.
    if ((double)options->batch * options->height * options->width > INT_MAX / 4)
        return FAIL(error, "a batch of %d at %dx%d has too many pixels; lower --batch", options->batch, options->width,
                    options->height);
    Model *copy = model_copy(model);
    model_drop_spreads(copy);
    bool ok = rewrite(copy, options, error) && write_file(copy, options, path, error);
    model_free(copy);
    return ok;
}
