// A 16-bit floating type.
#pragma once
#include "tests/cuda/cuda_runtime.h"

extern "C" {
#include "nn/graph/tensor.h"
}

template <Type TYPE> struct Narrow {
    uint16_t bits;

    Narrow() = default;
    Narrow(float value) { type_store(TYPE, &bits, 0, value); }
    operator float() const { return (float)type_load(TYPE, &bits, 0); }
};
