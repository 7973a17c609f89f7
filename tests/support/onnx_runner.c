#include "tests/support/onnx_runner.h"

#include "base/files.h"
#include "base/memory.h"
#include "nn/ops/exporter.h"
#include "tests/support/engines.h"

#include <glib.h>

Array array_create(int element, int rank, const int *sides) {
    Array array = {.element = element, .rank = rank, .count = 1};
    assert_in_range(rank, 0, MOST_RANK);
    for (int i = 0; i < rank; i++)
        array.count *= array.sides[i] = sides[i];
    array.items = NEW(double, array.count);
    return array;
}

Exported__File *onnx_read(const char *path) {
    Error error;
    size_t size;
    uint8_t *bytes = file_read(path, INT_MAX, &size, &error);
    require(bytes, &error);
    Exported__File *file = exported__file__unpack(NULL, size, bytes);
    free(bytes);
    assert_non_null(file);
    return file;
}

static Array array_of_constant(const Exported__Constant *constant) {
    int sides[MOST_RANK] = {0}, element = constant->element;
    for (size_t i = 0; i < constant->n_sides; i++)
        sides[i] = (int)constant->sides[i];
    Array array = array_create(element, (int)constant->n_sides, sides);
    assert_int_equal(constant->items.len, array.count * (element == ELEMENT_INT64 ? 8
                                                         : element == ELEMENT_F16 ? 2
                                                                                  : 4));
    const void *items = constant->items.data;
    for (size_t i = 0; i < array.count; i++)
        array.items[i] = element == ELEMENT_INT64   ? (double)((const int64_t *)items)[i]
                         : element == ELEMENT_INT32 ? ((const int32_t *)items)[i]
                                                    : type_load(element == ELEMENT_F16 ? TYPE_F16 : TYPE_F32, items, i);
    return array;
}

static void free_array(void *array) {
    free(((Array *)array)->items);
    free(array);
}

static void define(GHashTable *arrays, const char *name, Array array) {
    assert_true(g_hash_table_insert(arrays, (char *)name, duplicate(&array, 1, sizeof array)));
}

static const Array *find(GHashTable *arrays, const char *name) {
    const Array *array = g_hash_table_lookup(arrays, name);
    assert_non_null(array);
    return array;
}

static Array through_port(const Exported__Port *port, const Array *array) {
    const Exported__Sides *shape = port->type->array->shape;
    assert_int_equal(port->type->array->element, array->element);
    assert_int_equal(shape->n_sides, array->rank);
    for (int i = 0; i < array->rank; i++)
        assert_true(shape->sides[i]->symbol || shape->sides[i]->length == array->sides[i]);
    Array copy = *array;
    copy.items = duplicate(array->items, array->count, sizeof(double));
    return copy;
}

Array onnx_run(const Exported__File *file, const Array *images) {
    const Exported__Graph *graph = file->graph;
    GHashTable *arrays = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_array);
    define(arrays, graph->input->name, through_port(graph->input, images));
    for (size_t i = 0; i < graph->n_constants; i++)
        define(arrays, graph->constants[i]->name, array_of_constant(graph->constants[i]));
    for (size_t index = 0; index < graph->n_nodes; index++) {
        const Exported__Node *node = graph->nodes[index];
        const Array *inputs[MOST_OPERANDS] = {0};
        Array outputs[MOST_OPERANDS];
        for (size_t i = 0; i < node->n_inputs; i++)
            inputs[i] = find(arrays, node->inputs[i]);
        onnx_apply(node, inputs, outputs);
        for (size_t i = 0; i < node->n_outputs; i++)
            define(arrays, node->outputs[i], outputs[i]);
    }
    Array output = through_port(graph->output, find(arrays, graph->output->name));
    g_hash_table_unref(arrays);
    return output;
}
