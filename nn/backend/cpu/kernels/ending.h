// What turns a convolution's sums into its output: scales, bias, activation and residual. See OP_CONV and
// OP_REQUANTIZE.
#pragma once
#include "nn/backend/cpu/kernels/kernels.h"
#include "nn/math/activation.h"

// The parameters of one vector of channels.
typedef struct {
    Real bias, scales[SCALES_ROWS];
} Ending;

FORMULA Ending ending_of(const Call *call, int channel) {
    const float *bias = call->parameters[CONV_BIAS], *scales = call->parameters[CONV_SCALES];
    int channels = call->outputs[0].shape.channels;
    Ending ending = {bias ? floats_load(bias + channel, channels - channel) : real_of(0), {{0}}};
    UNROLLED (row, SCALES_ROWS)
        if (scales)
            ending.scales[row] = floats_load(scales + (size_t)row * channels + channel, channels - channel);
    return ending;
}

// A caller that passes constants gets code for just that case.
FORMULA Real end_sum(const Ending *ending, bool scaled, Activation activation, Type target, Real sum) {
    sum = scaled ? sum * ending->scales[SCALES_GAIN] + ending->bias : sum + ending->bias;
    sum = target == TYPE_F32 ? activate(activation, sum) : activate_roughly(activation, sum);
    return scaled ? sum * ending->scales[SCALES_SCALE] + ending->scales[SCALES_OFFSET] : sum;
}

FORMULA Real add_residual(const Ending *ending, bool scaled, Real value, Real residual) {
    return scaled ? value + residual * ending->scales[SCALES_RESIDUAL] : value + residual;
}

// real_store, but u8 is rounded and saturates.
FORMULA void store_ended(Type type, void *data, size_t index, int count, Real value) {
    if (type == TYPE_U8)
        value = real_min(real_max(value + 0.5f, real_of(0)), real_of(255));
    real_store(type, data, index, count, value);
}

// All of it, for one vector of any call. `target` is the start of the output's `row`, or of one to throw away.
FORMULA void end_vector(const Call *call, const Ending *ending, Real sum, size_t row, int channel, char *target) {
    const View *y = &call->outputs[0], *residual = &call->inputs[1];
    bool scaled = call->parameters[CONV_SCALES];
    Activation activation = call->kind == OP_CONV_INPUT_GRADIENT ? ACTIVATION_LINEAR : call->attributes.activation;
    sum = end_sum(ending, scaled, activation, y->type, sum);
    if (call->input_count > 1)
        sum = add_residual(ending, scaled, sum, row_load(residual->type, residual, row, channel));
    store_ended(y->type, target, channel, y->shape.channels - channel, sum);
}
