// An op is one table of rules, and does no arithmetic on tensors.
#pragma once
#include "nn/graph/graph.h"

// Which channels are the same channel.
typedef enum {
    CHANNELS_PINNED,  // its outputs' cannot change
    CHANNELS_STARTED, // the output's are new: the weight's first axis and the bias. The input's are its last axis.
    CHANNELS_SHARED,  // channel i of every input, output and parameter is one channel
    CHANNELS_JOINED,  // the output's are the inputs', end to end
    CHANNELS_PARTED,  // the input's are the outputs', end to end
} ChannelRule;

typedef struct Backward Backward;
typedef struct Exporter Exporter;

// Kinds that only passes create have just a name, and perhaps a cost.
typedef struct {
    const char *name;
    // Sets the outputs' shapes from the inputs' and the parameters'. Their type is already the precision.
    bool (*shape)(Graph *graph, const Node *node, Error *error);
    // Appends the nodes that carry its outputs' gradients to its inputs and parameters. See passes/differentiate.h.
    void (*gradient)(Backward *backward, int node);
    ChannelRule channels;
    // For CHANNELS_SHARED: what `channel` of the output is, when that channel of each input is a constant.
    float (*constant)(const Graph *graph, const Node *node, const float *values, int channel, const float *inputs);
    // NULL counts no arithmetic.
    double (*flops)(const Graph *graph, const Node *node);
    // Writes the ONNX operators that compute it, and returns its first output. See exporter.h.
    const char *(*write_onnx)(Exporter *exporter, const Node *node);
} Op;

const Op *op_of(OpKind kind);

// For the rules.
#define INPUT(graph, node, index) (&(graph)->tensors[(node)->inputs[index]])
#define OUTPUT(graph, node, index) (&(graph)->tensors[(node)->outputs[index]])
#define PARAMETER(graph, node, index) (&(graph)->parameters[(node)->parameters[index]])

bool shape_like_inputs(Graph *graph, const Node *node, Error *error); // which must all have one shape
bool shape_of_window(Graph *graph, const Node *node, Error *error);   // by size, stride and pad
float constant_unchanged(const Graph *graph, const Node *node, const float *values, int channel, const float *inputs);
