// What one image's inference takes on a device, node by node, as the widths change.
#pragma once
#include "nn/engine.h"

enum { LATENCY_TERMS = 4 };

// Milliseconds: the terms times 1, inputs, outputs and inputs * outputs, with the outputs rounded up to `lanes`.
typedef struct {
    char key[NAME_SIZE + 32];
    int lanes;
    float terms[LATENCY_TERMS];
} NodeLatency;

typedef struct {
    char device[160]; // with the precision
    int size;
    float fixed;        // milliseconds that no width changes
    NodeLatency *nodes; // sorted by key
    int count;
} Latencies;

// Times a few dozen seeded cuts of the model, at its size. The table is freed even after a failure.
bool latencies_measure(Device *device, Type precision, const Model *model, Latencies *latencies, Error *error);

// As cfg text. Reading fails unless the table is of this architecture and size.
bool latencies_write(const Latencies *latencies, const char *path, Error *error);
bool latencies_read(const char *path, const Model *model, Latencies *latencies, Error *error);
void latencies_free(Latencies *latencies);

bool latencies_are_of(const Latencies *latencies, const Device *device, Type precision);

// The milliseconds of a node if each tensor had `widths[tensor]` channels; 0 if the table lacks it.
double latency_of_node(const Latencies *latencies, const Node *node, const int *widths);

// For measure.c. Nodes that share a key each take its time. There are LATENCY_TERMS factors.
void latency_key(const Node *node, char *key);
void latency_factors(const Node *node, const int *widths, int lanes, double *factors);
void latencies_name_device(Latencies *latencies, const Device *device, Type precision);
void latencies_sort(Latencies *latencies);
