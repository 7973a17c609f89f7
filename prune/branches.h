// Residual branches that go whole once nothing is left of their hidden channels.
#pragma once
#include "nn/graph/graph.h"

// Its nodes run from `first`, the convolution that makes the hidden channels, up to the `add` that ends it.
typedef struct {
    int first, add;
    int hidden_norm, last_norm;
} Branch;

// The caller frees them.
Branch *branches_find(const Graph *graph, int *count);

// Whether all of its hidden channels are selected.
bool branch_goes(const Graph *graph, const Branch *branch, const bool *selected);
