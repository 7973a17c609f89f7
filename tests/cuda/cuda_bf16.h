// Stands in for NVIDIA's header.
#pragma once
#include "tests/cuda/narrow.h"

typedef Narrow<TYPE_BF16> __nv_bfloat16;
typedef Vector2<__nv_bfloat16> __nv_bfloat162;

inline __nv_bfloat162 __floats2bfloat162_rn(float a, float b) {
    return {a, b};
}
