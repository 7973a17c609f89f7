#pragma once
#include "nn/graph/kinds.h"
#include "nn/math/real.h"

// tanh(log(1 + exp(x))), from the sigmoid of x: a form that neither overflows nor cancels.
FORMULA Real mish_gate(Real sigmoid) {
    Real rise = sigmoid * (2.0f - sigmoid);
    return rise / (2.0f - rise);
}

// `roughly` allows a relative error of 1.5e-4 in the sigmoid, which a result in 16 bits or fewer cannot show.
FORMULA Real activate_as(Activation activation, Real x, bool roughly) {
    switch (activation) {
    case ACTIVATION_SILU:
        return x * real_sigmoid_as(x, roughly);
    case ACTIVATION_RELU:
        return real_max(real_of(0), x);
    case ACTIVATION_LEAKY:
        return real_max(x, 0.1f * x);
    case ACTIVATION_HARDSWISH:
        return x * real_min(real_max(x + 3.0f, real_of(0)), real_of(6)) * (1.0f / 6);
    case ACTIVATION_SIGMOID:
        return real_sigmoid_as(x, roughly);
    case ACTIVATION_MISH:
        return x * mish_gate(real_sigmoid_as(x, roughly));
    default:
        return x;
    }
}

FORMULA Real activation_slope_as(Activation activation, Real x, bool roughly) {
    switch (activation) {
    case ACTIVATION_SILU: {
        Real gate = real_sigmoid_as(x, roughly);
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
        Real gate = real_sigmoid_as(x, roughly);
        return gate * (1.0f - gate);
    }
    case ACTIVATION_MISH: {
        Real sigmoid = real_sigmoid_as(x, roughly), gate = mish_gate(sigmoid);
        return gate + x * sigmoid * (1.0f - gate * gate);
    }
    default:
        return real_of(1);
    }
}

FORMULA Real activate(Activation activation, Real x) {
    return activate_as(activation, x, false);
}

FORMULA Real activate_roughly(Activation activation, Real x) {
    return activate_as(activation, x, true);
}

FORMULA Real activation_slope(Activation activation, Real x) {
    return activation_slope_as(activation, x, false);
}
