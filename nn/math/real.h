// The number type of formulas that compile for scalars (C and CUDA) and for CPU vectors. A vector header defines
// REAL_IS_VECTOR and the same names before any formula is included.
#pragma once
#include <stdbool.h>

#ifdef __CUDACC__
#define FORMULA static __host__ __device__ __forceinline__
#else
#define FORMULA static inline __attribute__((always_inline, unused))
#endif

#ifndef REAL_IS_VECTOR
#include <math.h>

typedef float Real;

FORMULA Real real_of(float value) {
    return value;
}

FORMULA Real real_min(Real a, Real b) {
    return a < b ? a : b;
}

FORMULA Real real_max(Real a, Real b) {
    return a > b ? a : b;
}

FORMULA Real real_if_above(Real a, Real b, Real then, Real otherwise) {
    return a > b ? then : otherwise;
}

FORMULA Real real_sqrt(Real x) {
    return sqrtf(x);
}

FORMULA Real real_sigmoid(Real x) {
#ifdef __CUDA_ARCH__
    return __fdividef(1.0f, 1.0f + __expf(-x));
#else
    return 1.0f / (1.0f + expf(-x));
#endif
}

// Only vectors have a cheaper form.
FORMULA Real real_sigmoid_as(Real x, bool roughly) {
    (void)roughly;
    return real_sigmoid(x);
}
#endif
