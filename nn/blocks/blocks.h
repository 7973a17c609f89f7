#pragma once
#include "nn/blocks/builder.h"

// A kind of cfg section.
typedef struct {
    const char *kind;
    int least_inputs, most_inputs;
    bool activates;                 // takes activation=
    int (*build)(Builder *builder); // returns the layer's output
} Block;

// Fills `graph` from the cfg, and gives [net]'s size=. The caller frees the graph, also after a failure.
bool network_build(Cfg *cfg, int class_count, Graph *graph, int *size, Error *error);
