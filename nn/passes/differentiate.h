// Reverse-mode differentiation: each op's gradient rule appends nodes through the functions here.
#pragma once
#include "nn/ops/op.h"

typedef struct {
    int tensors[MOST_OPERANDS], count;
} Terms;

struct Backward {
    Graph *graph;
    Type precision;
    bool training;
    bool *wanted; // for each forward tensor: whether anything needs its gradient
    Terms *terms; // for each forward tensor: the parts of its gradient so far
};

// Carries `seeds`, one for each head, back to every parameter that is not frozen (if `training`) and to the watched
// tensors. Their gradients' tensors go to `gradients`: NONE for one that no head depends on.
void differentiate(Graph *graph, Type precision, bool training, const int *seeds, const int *watched, int watched_count,
                   int *gradients);

// The whole gradient of a tensor whose readers have all been differentiated.
int backward_take(Backward *backward, int tensor);

// Adds `gradient` to the tensor's.
void backward_give(Backward *backward, int tensor, int gradient);

bool backward_trains(const Backward *backward, const Node *node); // any of its parameters

// Appends a node with the forward one's name, attributes and parameters, and returns its place. Unless `of` is NONE,
// it has one output, which is given to that tensor.
int backward_append(Backward *backward, Node forward, OpKind kind, const int *inputs, int count, int of);
void backward_add_output(Backward *backward, int place, int of);
