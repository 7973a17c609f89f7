// Shared by the forward and backward kernels of OP_BATCHNORM and OP_ACTIVATION, which is a BN that only shifts.
#pragma once
#include "nn/backend/cuda/kernels/sweep.cuh"
#include "nn/math/activation.h"

#include <type_traits>

// One channel's x * scale + shift.
struct Affine {
    float scale, shift, mean, inverse;
};

struct Norm {
    const float *gamma, *beta; // an activation has no gamma, and its bias, if any, is the beta
    float *mean, *variance;
    Attributes attributes;
    bool pooled; // the sums are the whole team's
    double rows; // that they are over

    DEVICE Affine affine(int channel, float centre, float inverse) const {
        float scale = gamma[channel] * inverse;
        return {scale, beta[channel] - centre * scale, centre, inverse};
    }

    DEVICE Affine running_affine(int channel) const {
        if (!gamma)
            return {1, beta ? beta[channel] : 0, 0, 1};
        return affine(channel, mean[channel], 1 / sqrtf(variance[channel] + attributes.epsilon));
    }
};

static inline Norm norm_of(const Context *context, const Call *call) {
    float *const *own = call->parameters;
    if (call->kind == OP_ACTIVATION || call->kind == OP_ACTIVATION_GRADIENT)
        return {NULL, own[0], NULL, NULL, call->attributes, false, 1};
    bool pooled = call->attributes.batch_statistics && context->sharing.statistics;
    Shape x = call->inputs[0].shape;
    double rows = (double)shape_rows(pooled ? whole_shape(context, x) : x);
    return {own[NORM_GAMMA], own[NORM_BETA], own[NORM_MEAN], own[NORM_VARIANCE], call->attributes, pooled, rows};
}

// The plain variant of a kernel is compiled for SiLU and a single input; the other decides as it runs.
template <typename Work> static void with_variant(Type type, bool plain, Work work) {
    with_type(type, [&](auto value) {
        if (plain)
            work(value, std::true_type());
        else
            work(value, std::false_type());
    });
}

// Calls `work` with the activation, as a constant if it is SiLU, so that the choice is made once for a pack.
template <bool PLAIN, typename Work> static DEVICE void with_activation(Activation activation, Work work) {
    if (PLAIN || activation == ACTIVATION_SILU)
        work(ACTIVATION_SILU);
    else
        work(activation);
}
