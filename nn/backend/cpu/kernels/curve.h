// SiLU or its slope as 32 parabolas, picked by shuffles, in half the operations of a sigmoid. SiLU is within 6e-4 and
// its slope within 1e-3, which is less than rounding their input to bfloat16 costs.
#pragma once
#include "nn/backend/cpu/kernels/kernels.h"
#include "nn/math/activation.h"

#define HAS_CURVES (LANES == 16)
#define CURVE_STEP 0.6875f

enum { CURVE_REACH = 15 }; // steps from zero to the outermost pieces, which are the asymptotes

// Piece i lies around i steps, and its place is i modulo 32.
typedef struct {
    Real square[2], linear[2], constant[2];
} Curve;

// Each parabola meets the formula at the three Chebyshev points of its piece.
static inline Curve silu_curve(bool slope) {
    Curve curve;
    for (int half = 0; half < 2; half++) {
        Real middle = {0}, gap = {0}, y[3];
        for (int lane = 0; lane < LANES; lane++) {
            int piece = lane - half * LANES;
            bool outermost = piece <= -CURVE_REACH || piece >= CURVE_REACH;
            middle[lane] = (float)piece * (outermost ? 64 : CURVE_STEP);
            gap[lane] = outermost ? 1 : 0.433f * CURVE_STEP;
        }
        for (int i = 0; i < 3; i++) {
            Real x = middle + (float)(i - 1) * gap;
            y[i] = slope ? activation_slope(ACTIVATION_SILU, x) : activate(ACTIVATION_SILU, x);
        }
        Real square = (y[0] + y[2] - 2.0f * y[1]) / (2.0f * gap * gap), tilt = (y[2] - y[0]) / (2.0f * gap);
        curve.square[half] = square;
        curve.linear[half] = tilt - 2.0f * square * middle;
        curve.constant[half] = y[1] + (square * middle - tilt) * middle;
    }
    return curve;
}

FORMULA Real curve_at(const Curve *curve, Real x) {
#if HAS_CURVES
    enum { LEAST_MAGNITUDE = 2 }; // with the sign of x
    Real clamped = _mm512_range_ps(x, real_of(CURVE_REACH * CURVE_STEP), LEAST_MAGNITUDE);
    __m512i piece = (__m512i)(clamped * (1 / CURVE_STEP) + 0x1.8p23f); // rounds into the lowest bits
    Real square = _mm512_permutex2var_ps(curve->square[0], piece, curve->square[1]);
    Real linear = _mm512_permutex2var_ps(curve->linear[0], piece, curve->linear[1]);
    return (square * x + linear) * x + _mm512_permutex2var_ps(curve->constant[0], piece, curve->constant[1]);
#else
    (void)curve;
    return x;
#endif
}
