// Numbers every channel of every tensor of a graph, and finds the groups of them that can only go together.
#pragma once
#include "nn/graph/graph.h"

typedef struct {
    int *firsts; // for each tensor, the number of its first channel
    int count;
    int *groups;  // for each channel, the lowest-numbered channel of its group
    bool *pinned; // by group
    int *gammas;  // for each channel, the offset in the model's values of the gamma that made it, or NONE
    int *filters; // the same, of the first weight of the filter that made it
} Channels;

Channels channels_find(const Graph *graph);
void channels_free(Channels *channels);

static inline int tensor_width(const Graph *graph, int tensor) {
    return graph->tensors[tensor].shape.channels;
}

// The offset in the model's values of a node's parameter with this role, or NONE.
int node_offset(const Graph *graph, const Node *node, Role role);
