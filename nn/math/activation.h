#pragma once
#include "nn/graph/kinds.h"
#include "nn/math/real.h"

FORMULA Real activate(Activation activation, Real x) {
    switch (activation) {
    case ACTIVATION_SILU:
        return x * real_sigmoid(x);
    case ACTIVATION_RELU:
        return real_max(real_of(0), x);
    case ACTIVATION_LEAKY:
        return real_max(x, 0.1f * x);
    case ACTIVATION_HARDSWISH:
        return x * real_min(real_max(x + 3.0f, real_of(0)), real_of(6)) * (1.0f / 6);
    case ACTIVATION_SIGMOID:
        return real_sigmoid(x);
    default:
        return x;
    }
}

FORMULA Real activation_slope(Activation activation, Real x) {
    switch (activation) {
    case ACTIVATION_SILU: {
        Real gate = real_sigmoid(x);
        return gate * (1.0f + x * (1.0f - gate));
    }
    case ACTIVATION_RELU:
        return real_if_above(x, real_of(0), real_of(1), real_of(0));
    case ACTIVATION_LEAKY:
        return real_if_above(x, real_of(0), real_of(1), real_of(0.1f));
    case ACTIVATION_HARDSWISH:
        return real_if_above(real_of(3), x, real_if_above(x, real_of(-3), x * (1.0f / 3) + 0.5f, real_of(0)),
                             real_of(1));
    case ACTIVATION_SIGMOID: {
        Real gate = real_sigmoid(x);
        return gate * (1.0f - gate);
    }
    default:
        return real_of(1);
    }
}
