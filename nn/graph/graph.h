// A static graph. Nodes are kept in an order in which they can run, and refer to tensors and parameters by index.
#pragma once
#include "base/error.h"
#include "base/image.h"
#include "nn/graph/kinds.h"
#include "nn/graph/tensor.h"
#include "nn/math/settings.h"

enum { NAME_SIZE = 96, NONE = -1, MOST_INPUT_SIDE = 8192 };

typedef struct {
    char name[NAME_SIZE]; // a layer's output has the layer's name; most others have none
    Shape shape;
    Type type;
    bool kept;      // the host writes or reads it, so its memory is never reused
    int parent;     // after the alias pass: the tensor that it is a slice of, or NONE
    int channel;    // where that slice starts
    size_t address; // after the memory plan: bytes into the arena
} Tensor;

typedef enum { ROLE_WEIGHT, ROLE_GAMMA, ROLE_BIAS /* BN's beta too */, ROLE_MEAN, ROLE_VARIANCE } Role;

typedef struct {
    char name[NAME_SIZE]; // the layer's name, then PyTorch's: "stage8.m.0.cv1.conv.weight", "stem.bn.running_var"
    Role role;
    Shape shape;   // a weight's is (filters, size, size, inputs); the others are (1, 1, 1, channels)
    size_t offset; // into the flat buffer
    bool frozen;
    int *origin;   // only in a copy that passes rewrite: each value's offset in the model's buffer, or NONE for padding
    float padding; // the value of that padding
} Parameter;

// BN's running mean and variance, which are measured and not learnt.
static inline bool parameter_is_statistic(const Parameter *parameter) {
    return parameter->role == ROLE_MEAN || parameter->role == ROLE_VARIANCE;
}

static inline bool parameter_is_trained(const Parameter *parameter) {
    return !parameter->frozen && !parameter_is_statistic(parameter);
}

typedef struct {
    OpKind kind;
    char name[NAME_SIZE]; // a convolution's is the key of its width in the cfg's [widths] section
    int line;             // in the cfg
    bool backward;        // added by differentiation
    bool sized_by_input;  // a convolution whose filters may follow an input's channels, unless [widths] states them
    bool starts_branch;   // a convolution whose width may be 0, which leaves out everything up to the next add
    Attributes attributes;
    int input_count, output_count, parameter_count;
    int inputs[MOST_OPERANDS], outputs[MOST_OPERANDS], parameters[MOST_PARAMETERS];
} Node;

typedef struct {
    Tensor *tensors;
    Node *nodes;
    Parameter *parameters;
    int tensor_count, node_count, parameter_count;
    size_t value_count;
    int input;                // u8 pixels
    int outputs[MOST_LEVELS]; // the heads
    Heads heads;
} Graph;

Graph graph_copy(const Graph *graph);
void graph_free(Graph *graph);

// These return the new index, and move the arrays.
int graph_add_tensor(Graph *graph, Shape shape, Type type);
int graph_add_parameter(Graph *graph, const char *name, Role role, Shape shape);
int graph_insert_node(Graph *graph, int place, Node node);
void graph_remove_node(Graph *graph, int index);

// NONE if there is none.
int graph_find_tensor(const Graph *graph, const char *name);
int graph_find_parameter(const Graph *graph, const char *name);
int graph_producer(const Graph *graph, int tensor);
int graph_sole_reader(const Graph *graph, int tensor); // NONE also for a tensor that is kept, or read twice

// The parameter after the last of the layer whose parameters start with `first`.
int graph_layer_end(const Graph *graph, int first);

bool node_reads(const Node *node, int tensor);
bool node_writes(const Node *node, int tensor);

// Works out one node's outputs from its inputs.
bool graph_shape_node(Graph *graph, const Node *node, Type precision, Error *error);

// Works out every tensor's shape and type for this input.
bool graph_resize(Graph *graph, int batch, int height, int width, Type precision, Error *error);

int graph_largest_stride(const Graph *graph); // input sides must be multiples of it

typedef struct {
    double flops, bytes;
} Cost;

Cost node_cost(const Graph *graph, const Node *node); // at the graph's present shapes
