// Turns operators and constants into protobuf messages, and those into a file.
#include "base/files.h"
#include "base/memory.h"
#include "nn/formats/onnx/onnx.h"
#include "nn/formats/onnx/parts.h"

#include <glib.h>
#include <math.h>
#include <onnx.pb-c.h>

enum { IR_VERSION = 7 }; // the one that came with the opset

typedef struct {
    Exporter exporter;
    GPtrArray *nodes, *constants;
    GPtrArray *blocks; // all that the messages point to
    int name_count;
    const char *unfit; // the first constant that its type cannot hold
} Writer;

static void *own(Writer *writer, void *block) {
    g_ptr_array_add(writer->blocks, block);
    return block;
}

#define OWNED(writer, type, count) ((type *)own(writer, NEW(type, count)))

// No layer's name has a slash, so these meet no parameter's.
static char *new_name(Writer *writer, const char *kind) {
    return own(writer, g_strdup_printf("%s/%s_%d", writer->exporter.scope, kind, writer->name_count++));
}

static int64_t *widened(Writer *writer, const int *items, size_t count) {
    int64_t *wide = OWNED(writer, int64_t, count);
    for (size_t i = 0; i < count; i++)
        wide[i] = items[i];
    return wide;
}

static Exported__Setting *setting_message(Writer *writer, const OperatorSetting *setting) {
    Exported__Setting *message = OWNED(writer, Exported__Setting, 1);
    exported__setting__init(message);
    message->name = (char *)setting->name;
    message->kind = (int)setting->kind;
    message->has_real = setting->kind == SETTING_REAL;
    message->real = setting->real;
    message->has_integer = setting->kind == SETTING_INTEGER;
    message->integer = setting->integer;
    message->word = (char *)setting->word;
    message->n_list = setting->list.count;
    message->list = widened(writer, setting->list.items, message->n_list);
    return message;
}

static void add_operator(Exporter *exporter, const Operator *operation, Value *outputs, int count) {
    Writer *writer = (Writer *)exporter;
    Exported__Node *node = OWNED(writer, Exported__Node, 1);
    exported__node__init(node);
    node->type = (char *)operation->type;
    node->inputs = OWNED(writer, char *, MOST_OPERATOR_INPUTS);
    for (; node->n_inputs < MOST_OPERATOR_INPUTS && operation->inputs[node->n_inputs]; node->n_inputs++)
        node->inputs[node->n_inputs] = (char *)operation->inputs[node->n_inputs];
    node->settings = OWNED(writer, Exported__Setting *, MOST_SETTINGS);
    for (; node->n_settings < MOST_SETTINGS && operation->settings[node->n_settings].name; node->n_settings++)
        node->settings[node->n_settings] = setting_message(writer, &operation->settings[node->n_settings]);
    node->n_outputs = count;
    node->outputs = OWNED(writer, char *, count);
    for (int i = 0; i < count; i++)
        outputs[i] = node->outputs[i] = new_name(writer, operation->type);
    node->name = node->outputs[0];
    g_ptr_array_add(writer->nodes, node);
}

// A dying channel's gamma folds into subnormal weights, which add nothing and slow a CPU down many times.
static ProtobufCBinaryData real_items(Writer *writer, const char *name, Type type, const float *items, size_t count) {
    ProtobufCBinaryData bytes = {count * type_size(type), own(writer, allocate(count, type_size(type)))};
    for (size_t i = 0; i < count; i++) {
        type_store(type, bytes.data, i, fpclassify(items[i]) == FP_SUBNORMAL ? 0 : items[i]);
        if (!writer->unfit && !isfinite(type_load(type, bytes.data, i)))
            writer->unfit = name;
    }
    return bytes;
}

static Value add_constant(Exporter *exporter, const char *name, Element element, Numbers shape, const void *items) {
    Writer *writer = (Writer *)exporter;
    size_t count = 1;
    for (int i = 0; i < shape.count; i++)
        count *= shape.items[i];
    Exported__Constant *constant = OWNED(writer, Exported__Constant, 1);
    exported__constant__init(constant);
    constant->name = name ? (char *)name : new_name(writer, "constant");
    constant->element = (int)element;
    constant->n_sides = shape.count;
    constant->sides = widened(writer, shape.items, shape.count);
    if (element == ELEMENT_INT32)
        constant->items =
            (ProtobufCBinaryData){count * sizeof(int32_t), own(writer, duplicate(items, count, sizeof(int32_t)))};
    else if (element == ELEMENT_INT64)
        constant->items = (ProtobufCBinaryData){count * sizeof(int64_t), (uint8_t *)widened(writer, items, count)};
    else
        constant->items =
            real_items(writer, constant->name, element == ELEMENT_F16 ? TYPE_F16 : TYPE_F32, items, count);
    g_ptr_array_add(writer->constants, constant);
    return constant->name;
}

Exporter *onnx_writer_create(void) {
    Writer *writer = NEW(Writer, 1);
    *writer = (Writer){.exporter = {.add_operator = add_operator, .add_constant = add_constant},
                       .nodes = g_ptr_array_new(),
                       .constants = g_ptr_array_new(),
                       .blocks = g_ptr_array_new_with_free_func(free)};
    return &writer->exporter;
}

void onnx_writer_free(Exporter *exporter) {
    Writer *writer = (Writer *)exporter;
    g_ptr_array_unref(writer->nodes);
    g_ptr_array_unref(writer->constants);
    g_ptr_array_unref(writer->blocks);
    free(writer);
}

static Exported__Port *port_message(Writer *writer, Port port) {
    struct Messages {
        Exported__Port port;
        Exported__PortType type;
        Exported__Array array;
        Exported__Sides shape;
        Exported__Side sides[MOST_NUMBERS], *list[MOST_NUMBERS];
    } *all = OWNED(writer, struct Messages, 1);
    *all = (struct Messages){.port = EXPORTED__PORT__INIT,
                             .type = EXPORTED__PORT_TYPE__INIT,
                             .array = EXPORTED__ARRAY__INIT,
                             .shape = EXPORTED__SIDES__INIT};
    all->port.name = (char *)port.name;
    all->port.type = &all->type;
    all->type.array = &all->array;
    all->array.element = ELEMENT_F32;
    all->array.shape = &all->shape;
    all->shape.n_sides = port.shape.count;
    all->shape.sides = all->list;
    for (int i = 0; i < port.shape.count; i++) {
        Exported__Side *side = all->list[i] = &all->sides[i];
        exported__side__init(side);
        side->length = port.shape.items[i];
        side->has_length = side->length != ONNX_ANY_BATCH;
        side->symbol = side->has_length ? NULL : "batch";
    }
    return &all->port;
}

static Exported__Note **note_messages(Writer *writer, const Note *notes, int count) {
    Exported__Note **messages = OWNED(writer, Exported__Note *, count);
    for (int i = 0; i < count; i++) {
        messages[i] = OWNED(writer, Exported__Note, 1);
        exported__note__init(messages[i]);
        messages[i]->key = (char *)notes[i].key;
        messages[i]->value = (char *)notes[i].value;
    }
    return messages;
}

bool onnx_writer_save(Exporter *exporter, Port input, Port output, const Note *notes, int note_count, const char *path,
                      Error *error) {
    Writer *writer = (Writer *)exporter;
    if (writer->unfit)
        return FAIL(error, "%s: not written, because %s has a value that is %s", path, writer->unfit,
                    exporter->element == ELEMENT_F16 ? "beyond float16; export with --precision f32" : "not finite");
    Exported__Graph graph = EXPORTED__GRAPH__INIT;
    graph.name = "espalier";
    graph.n_nodes = writer->nodes->len;
    graph.nodes = (Exported__Node **)writer->nodes->pdata;
    graph.nodes[graph.n_nodes - 1]->outputs[0] = (char *)output.name;
    graph.n_constants = writer->constants->len;
    graph.constants = (Exported__Constant **)writer->constants->pdata;
    graph.input = port_message(writer, input);
    graph.output = port_message(writer, output);
    Exported__Opset opset = EXPORTED__OPSET__INIT;
    opset.domain = "";
    opset.version = ONNX_OPSET;
    Exported__File file = EXPORTED__FILE__INIT;
    file.ir_version = IR_VERSION;
    file.producer = "espalier";
    file.producer_version = ESPALIER_VERSION;
    file.graph = &graph;
    file.opset = &opset;
    file.n_metadata = note_count;
    file.metadata = note_messages(writer, notes, note_count);

    size_t size = exported__file__get_packed_size(&file);
    if (size > INT_MAX)
        return FAIL(error, "%s: would pass ONNX's limit of 2 GiB; export with --precision f16", path);
    uint8_t *bytes = OWNED(writer, uint8_t, size);
    return file_write(path, bytes, exported__file__pack(&file, bytes), error);
}
