#include "nn/ops/exporter.h"

#include "base/memory.h"

#include <string.h>

Value emit(Exporter *exporter, Operator operation) {
    Value output;
    exporter->add_operator(exporter, &operation, &output, 1);
    return output;
}

Value emit_unary(Exporter *exporter, const char *type, Value x) {
    return emit_binary(exporter, type, x, NULL);
}

Value emit_binary(Exporter *exporter, const char *type, Value a, Value b) {
    return emit(exporter, (Operator){.type = type, .inputs = {a, b}});
}

Value emit_cast(Exporter *exporter, Value x, Element element) {
    return emit(exporter, (Operator){"Cast", {x}, {WITH_INTEGER("to", element)}});
}

static Value emit_list(Exporter *exporter, Numbers list) {
    return exporter->add_constant(exporter, NULL, ELEMENT_INT64, NUMBERS(list.count), list.items);
}

Value emit_reshape(Exporter *exporter, Value x, Numbers shape) {
    return emit_binary(exporter, "Reshape", x, emit_list(exporter, shape));
}

Value emit_transpose(Exporter *exporter, Value x, Numbers order) {
    return emit(exporter, (Operator){"Transpose", {x}, {{"perm", SETTING_LIST, .list = order}}});
}

Value emit_slice(Exporter *exporter, Value x, int axis, int start, int end, int step) {
    Operator slice = {.type = "Slice", .inputs = {x}};
    const int bounds[] = {start, end, axis, step};
    for (int i = 0; i < COUNT_OF(bounds); i++)
        slice.inputs[i + 1] = emit_list(exporter, NUMBERS(bounds[i]));
    return emit(exporter, slice);
}

Value emit_pad(Exporter *exporter, Value x, int top, int left, int bottom, int right) {
    return emit_binary(exporter, "Pad", x, emit_list(exporter, NUMBERS(0, 0, top, left, 0, 0, bottom, right)));
}

Value emit_concat(Exporter *exporter, const Value *parts, int count, int axis) {
    Operator concat = {.type = "Concat", .settings = {WITH_INTEGER("axis", axis)}};
    memcpy(concat.inputs, parts, count * sizeof *parts);
    return emit(exporter, concat);
}

void emit_split(Exporter *exporter, Value x, int axis, Numbers widths, Value *parts) {
    Operator split = {"Split", {x}, {WITH_INTEGER("axis", axis), {"split", SETTING_LIST, .list = widths}}};
    exporter->add_operator(exporter, &split, parts, widths.count);
}

Value emit_real(Exporter *exporter, Element element, float number) {
    return exporter->add_constant(exporter, NULL, element, (Numbers){0}, &number);
}

Value emit_integer(Exporter *exporter, int number) {
    return exporter->add_constant(exporter, NULL, ELEMENT_INT32, (Numbers){0}, &number);
}

static Value emit_parameter(Exporter *exporter, const Node *node, int index) {
    const Parameter *parameter = PARAMETER(exporter->graph, node, index);
    const float *values = exporter->values + parameter->offset;
    Shape shape = parameter->shape;
    if (parameter->role != ROLE_WEIGHT)
        return exporter->add_constant(exporter, parameter->name, exporter->element, NUMBERS(shape.channels), values);
    size_t taps = (size_t)shape.height * shape.width;
    float *moved = NEW(float, shape_count(shape)), *next = moved;
    for (int filter = 0; filter < shape.batch; filter++, values += taps * shape.channels)
        for (int channel = 0; channel < shape.channels; channel++)
            for (size_t tap = 0; tap < taps; tap++)
                *next++ = values[tap * shape.channels + channel];
    Numbers sides = kind_is_depthwise(node->kind) ? NUMBERS(shape.channels, 1, shape.height, shape.width)
                                                  : NUMBERS(shape.batch, shape.channels, shape.height, shape.width);
    Value weight = exporter->add_constant(exporter, parameter->name, exporter->element, sides, moved);
    free(moved);
    return weight;
}

Value emit_with_parameters(Exporter *exporter, Operator operation, const Node *node) {
    for (int i = 0; i < node->parameter_count; i++)
        operation.inputs[i + 1] = emit_parameter(exporter, node, i);
    return emit(exporter, operation);
}

Operator window_operator(const Exporter *exporter, const Node *node, const char *type) {
    Attributes window = node->attributes;
    int far_pad = window.pad + window.extra_pad;
    return (Operator){type,
                      {exported_input(exporter, node, 0)},
                      {WITH_LIST("kernel_shape", window.size, window.size),
                       WITH_LIST("strides", window.stride, window.stride),
                       WITH_LIST("pads", window.pad, window.pad, far_pad, far_pad)}};
}
