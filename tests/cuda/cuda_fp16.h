// Stands in for NVIDIA's header.
#pragma once
#include "tests/cuda/narrow.h"

typedef Narrow<TYPE_F16> __half;
typedef Vector2<__half> __half2;

inline __half2 __floats2half2_rn(float a, float b) {
    return {a, b};
}
