// What an op's export rule writes with: operators of ONNX's opset 12, on NCHW tensors. It knows nothing of the file,
// so what links the rules needs no protobuf. The first failure sticks, so a rule needs no checks of its own.
#pragma once
#include "nn/ops/op.h"

// A tensor's name in the file. It lives as long as the exporter.
typedef const char *Value;

enum { MOST_NUMBERS = MOST_OPERANDS, MOST_SETTINGS = 4, MOST_OPERATOR_INPUTS = MOST_OPERANDS };

// A shape, a permutation or the like.
typedef struct {
    int count, items[MOST_NUMBERS];
} Numbers;

#define NUMBERS(...) ((Numbers){(int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), {__VA_ARGS__}})

// With ONNX's own numbers for them.
typedef enum { ELEMENT_F32 = 1, ELEMENT_INT32 = 6, ELEMENT_INT64 = 7, ELEMENT_F16 = 10 } Element;
typedef enum { SETTING_REAL = 1, SETTING_INTEGER = 2, SETTING_WORD = 3, SETTING_LIST = 7 } SettingKind;

// An operator's attribute. Its texts are literals.
typedef struct {
    const char *name;
    SettingKind kind;
    float real;
    int integer;
    const char *word;
    Numbers list;
} OperatorSetting;

#define WITH_REAL(name, value) ((OperatorSetting){name, SETTING_REAL, .real = (value)})
#define WITH_INTEGER(name, value) ((OperatorSetting){name, SETTING_INTEGER, .integer = (value)})
#define WITH_WORD(name, value) ((OperatorSetting){name, SETTING_WORD, .word = (value)})
#define WITH_LIST(name, ...) ((OperatorSetting){name, SETTING_LIST, .list = NUMBERS(__VA_ARGS__)})

// Both lists end at their first empty entry.
typedef struct {
    const char *type;
    Value inputs[MOST_OPERATOR_INPUTS];
    OperatorSetting settings[MOST_SETTINGS];
} Operator;

struct Exporter {
    const Graph *graph; // at the file's input size
    const float *values;
    Value *tensors;    // for each of the graph's, once it has been written
    Element element;   // of the network's maps and weights
    int batch;         // -1 if the file leaves it open, which is also how Reshape asks for it
    const char *scope; // what is written next is named after it

    void (*add_operator)(Exporter *exporter, const Operator *operation, Value *outputs, int count);
    // `items` are floats for the two floating types, and ints for the others. `name` may be NULL.
    Value (*add_constant)(Exporter *exporter, const char *name, Element element, Numbers shape, const void *items);
};

static inline Value exported_input(const Exporter *exporter, const Node *node, int index) {
    return exporter->tensors[node->inputs[index]];
}

// These return the one output.
Value emit(Exporter *exporter, Operator operation);
// The node's parameters follow the operator's first input, in their own order and with PyTorch's order of axes.
Value emit_with_parameters(Exporter *exporter, Operator operation, const Node *node);
Value emit_unary(Exporter *exporter, const char *type, Value x);
Value emit_binary(Exporter *exporter, const char *type, Value a, Value b);
Value emit_cast(Exporter *exporter, Value x, Element element);
Value emit_reshape(Exporter *exporter, Value x, Numbers shape);
Value emit_transpose(Exporter *exporter, Value x, Numbers order);
Value emit_slice(Exporter *exporter, Value x, int axis, int start, int end, int step);
Value emit_pad(Exporter *exporter, Value x, int top, int left, int bottom, int right); // with zeros
Value emit_concat(Exporter *exporter, const Value *parts, int count, int axis);

void emit_split(Exporter *exporter, Value x, int axis, Numbers widths, Value *parts);

// Constants.
Value emit_real(Exporter *exporter, Element element, float number);
Value emit_integer(Exporter *exporter, int number); // int32

// An operator on the node's first input, with its size, stride and padding.
Operator window_operator(const Exporter *exporter, const Node *node, const char *type);
