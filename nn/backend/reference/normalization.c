// Batch normalisation and activations, a channel at a time.
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

double reference_activate(Activation activation, double x) {
    switch (activation) {
    case ACTIVATION_SILU:
        return x * logistic(x);
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_LEAKY:
        return x < 0 ? 0.1 * x : x;
    case ACTIVATION_HARDSWISH:
        return x * fmin(fmax(x + 3, 0), 6) / 6;
    case ACTIVATION_SIGMOID:
        return logistic(x);
    case ACTIVATION_MISH:
        return x * tanh(log1p(exp(x)));
    default:
        return x;
    }
}

static double slope(Activation activation, double x) {
    switch (activation) {
    case ACTIVATION_SILU:
        return logistic(x) + x * logistic(x) * logistic(-x);
    case ACTIVATION_RELU:
        return x > 0;
    case ACTIVATION_LEAKY:
        return x > 0 ? 1 : 0.1;
    case ACTIVATION_HARDSWISH:
        return x <= -3 ? 0 : x >= 3 ? 1 : (2 * x + 3) / 6;
    case ACTIVATION_SIGMOID:
        return logistic(x) * logistic(-x);
    case ACTIVATION_MISH:
        return tanh(log1p(exp(x))) + x * logistic(x) / pow(cosh(log1p(exp(x))), 2);
    default:
        return 1;
    }
}

// Before the activation, a channel is gamma * (x - mean) * inverse_deviation + beta.
typedef struct {
    double mean, inverse_deviation, gamma, beta;
} Channel;

static double normalised(const Call *call, Channel scale, size_t row, int channel) {
    return (view_get(call->inputs[0], row, channel) - scale.mean) * scale.inverse_deviation;
}

static void forward(const Call *call, Channel scale, int channel) {
    for (size_t row = 0; row < shape_rows(call->inputs[0].shape); row++) {
        double z = scale.gamma * normalised(call, scale, row, channel) + scale.beta;
        double residual = call->input_count > 1 ? view_get(call->inputs[1], row, channel) : 0;
        view_set(call->outputs[0], row, channel, reference_activate(call->attributes.activation, z) + residual);
    }
}

// The gradient before the activation, from the inputs that start at `first`.
static double inner_gradient(const Call *call, int first, Channel scale, size_t row, int channel) {
    double sum = 0;
    for (int i = first; i < call->input_count; i++)
        sum += view_get(call->inputs[i], row, channel);
    return sum * slope(call->attributes.activation, scale.gamma * normalised(call, scale, row, channel) + scale.beta);
}

static void backward_with_fixed_scale(const Call *call, Channel scale, int channel) {
    for (size_t row = 0; row < shape_rows(call->inputs[0].shape); row++)
        view_set(call->outputs[0], row, channel,
                 inner_gradient(call, 1, scale, row, channel) * scale.gamma * scale.inverse_deviation);
}

static Channel running_scale(const Call *call, int channel) {
    float *const *parameters = call->parameters;
    return (Channel){parameters[NORM_MEAN][channel],
                     1 / sqrt((double)parameters[NORM_VARIANCE][channel] + call->attributes.epsilon),
                     parameters[NORM_GAMMA][channel], parameters[NORM_BETA][channel]};
}

static Channel bias_scale(const Call *call, int channel) {
    return (Channel){0, 1, 1, call->parameters[0] ? call->parameters[0][channel] : 0};
}

static void move_towards(float *running, double value, double momentum) {
    *running = (float)((1 - momentum) * *running + momentum * value);
}

static void measure_batch(const Call *call, Channel *scale, int channel) {
    View x = call->inputs[0];
    size_t rows = shape_rows(x.shape);
    double sum = 0, squares = 0;
    for (size_t row = 0; row < rows; row++)
        sum += view_get(x, row, channel);
    scale->mean = sum / (double)rows;
    for (size_t row = 0; row < rows; row++) {
        double deviation = view_get(x, row, channel) - scale->mean;
        squares += deviation * deviation;
    }
    scale->inverse_deviation = 1 / sqrt(squares / (double)rows + call->attributes.epsilon);
    view_set(call->outputs[1], 0, channel, scale->mean);
    view_set(call->outputs[1], 1, channel, scale->inverse_deviation);
    if (!isfinite(squares))
        return;
    double unbiased = squares / (double)GREATER(rows - 1, 1);
    move_towards(&call->parameters[NORM_MEAN][channel], scale->mean, call->attributes.momentum);
    move_towards(&call->parameters[NORM_VARIANCE][channel], unbiased, call->attributes.momentum);
}

void reference_batchnorm(const Context *context, const Call *call) {
    (void)context;
    for (int channel = 0; channel < call->inputs[0].shape.channels; channel++) {
        Channel scale = running_scale(call, channel);
        if (call->attributes.batch_statistics)
            measure_batch(call, &scale, channel);
        forward(call, scale, channel);
    }
}

static void backward_through_statistics(const Call *call, Channel scale, int channel) {
    size_t rows = shape_rows(call->inputs[0].shape);
    scale.mean = view_get(call->inputs[1], 0, channel);
    scale.inverse_deviation = view_get(call->inputs[1], 1, channel);
    double *inner = NEW(double, rows), beta_gradient = 0, gamma_gradient = 0;
    for (size_t row = 0; row < rows; row++) {
        inner[row] = inner_gradient(call, 2, scale, row, channel);
        beta_gradient += inner[row];
        gamma_gradient += inner[row] * normalised(call, scale, row, channel);
    }
    for (size_t row = 0; row < rows; row++) {
        double shared = (beta_gradient + gamma_gradient * normalised(call, scale, row, channel)) / (double)rows;
        view_set(call->outputs[0], row, channel, scale.gamma * scale.inverse_deviation * (inner[row] - shared));
    }
    if (call->gradients[NORM_GAMMA])
        call->gradients[NORM_GAMMA][channel] = (float)gamma_gradient;
    if (call->gradients[NORM_BETA])
        call->gradients[NORM_BETA][channel] = (float)beta_gradient;
    free(inner);
}

void reference_batchnorm_gradient(const Context *context, const Call *call) {
    (void)context;
    for (int channel = 0; channel < call->inputs[0].shape.channels; channel++) {
        if (call->attributes.batch_statistics)
            backward_through_statistics(call, running_scale(call, channel), channel);
        else
            backward_with_fixed_scale(call, running_scale(call, channel), channel);
    }
}

void reference_activation(const Context *context, const Call *call) {
    (void)context;
    for (int channel = 0; channel < call->inputs[0].shape.channels; channel++)
        forward(call, bias_scale(call, channel), channel);
}

void reference_activation_gradient(const Context *context, const Call *call) {
    (void)context;
    for (int channel = 0; channel < call->inputs[0].shape.channels; channel++)
        backward_with_fixed_scale(call, bias_scale(call, channel), channel);
}
