// A card played by the host, on which the CUDA back end runs unchanged. docs/testing.md says what it can show.
#pragma once
#include "nn/backend/cuda/card.h"

typedef struct {
    // What the next cuda_open finds.
    int cards, capability, processors;
    size_t memory;

    int chosen_card;
    size_t allocated_bytes, uploaded_bytes;
    int searches; // for all the methods of a problem, in order to time them
} Shim;

extern Shim shim;

// Puts `work`, with a copy of its argument, on a stream. Events find that it takes `milliseconds`.
void shim_enqueue(cudaStream_t stream, void (*work)(const void *), const void *argument, size_t size,
                  float milliseconds);
