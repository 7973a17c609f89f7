// What a channel holds on the data that the model was trained on, as far as its BN records that.
#pragma once
#include "nn/graph/graph.h"

typedef struct {
    double mean, variance;
} Moments;

// Of one output channel of a BN, or of the activation right after one, taking the BN's input to be normal.
// False for any other node.
bool moments_of(const Graph *graph, const float *values, const Node *node, int channel, Moments *moments);
