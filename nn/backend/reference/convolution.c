// A convolution is a sum of products of (x, weight), so each of its three kernels visits the same triples.
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

typedef enum { WANT_OUTPUT, WANT_INPUT, WANT_WEIGHT } Wanted;

typedef struct {
    double *x, *y, *weight; // dense: the values, or their gradients
    size_t weight_count;
} Convolution;

// The wanted one of the three starts at zero.
static Convolution convolution_of(const Call *call, View x, View y, Wanted wanted) {
    Attributes window = call->attributes;
    size_t count =
        (size_t)y.shape.channels * window.size * window.size * (kind_is_depthwise(call->kind) ? 1 : x.shape.channels);
    Convolution convolution = {wanted == WANT_INPUT ? NEW(double, shape_count(x.shape)) : view_read(x),
                               wanted == WANT_OUTPUT ? NEW(double, shape_count(y.shape)) : view_read(y),
                               NEW(double, count), count};
    for (size_t i = 0; wanted != WANT_WEIGHT && i < count; i++)
        convolution.weight[i] = call->parameters[CONV_WEIGHT][i];
    return convolution;
}

static void convolution_free(Convolution *convolution) {
    free(convolution->x);
    free(convolution->y);
    free(convolution->weight);
}

static void multiply_tap(Wanted wanted, double *x, double *weight, double *y, int inputs) {
    double sum = 0, gradient = *y;
    if (wanted == WANT_OUTPUT) {
        for (int i = 0; i < inputs; i++)
            sum += weight[i] * x[i];
        *y += sum;
    } else if (wanted == WANT_INPUT) {
        for (int i = 0; i < inputs; i++)
            x[i] += weight[i] * gradient;
    } else {
        for (int i = 0; i < inputs; i++)
            weight[i] += x[i] * gradient;
    }
}

static Convolution convolve(const Call *call, View x, View y, Wanted wanted) {
    Convolution result = convolution_of(call, x, y, wanted);
    int taps = call->attributes.size * call->attributes.size, inputs = x.shape.channels, filters = y.shape.channels;
    for (size_t row = 0; row < shape_rows(y.shape); row++)
        for (int tap = 0; tap < taps; tap++) {
            size_t source;
            if (!window_source(call->attributes, x.shape, y.shape, row, tap, &source))
                continue;
            for (int filter = 0; filter < filters; filter++)
                if (kind_is_depthwise(call->kind))
                    multiply_tap(wanted, result.x + source * inputs + filter,
                                 result.weight + (size_t)tap * filters + filter, result.y + row * filters + filter, 1);
                else
                    multiply_tap(wanted, result.x + source * inputs,
                                 result.weight + ((size_t)filter * taps + tap) * inputs,
                                 result.y + row * filters + filter, inputs);
        }
    return result;
}

void reference_conv(const Context *context, const Call *call) {
    (void)context;
    View y = call->outputs[0];
    const float *bias = call->parameters[CONV_BIAS];
    Convolution result = convolve(call, call->inputs[0], y, WANT_OUTPUT);
    for (size_t i = 0; i < shape_count(y.shape); i++)
        result.y[i] =
            reference_activate(call->attributes.activation, result.y[i] + (bias ? bias[i % y.shape.channels] : 0));
    view_write(y, result.y);
    convolution_free(&result);
}

void reference_conv_input_gradient(const Context *context, const Call *call) {
    (void)context;
    Convolution result = convolve(call, call->outputs[0], call->inputs[0], WANT_INPUT);
    view_write(call->outputs[0], result.x);
    convolution_free(&result);
}

void reference_conv_weight_gradient(const Context *context, const Call *call) {
    (void)context;
    View dy = call->inputs[0];
    Convolution result = convolve(call, call->inputs[1], dy, WANT_WEIGHT);
    for (size_t i = 0; call->gradients[CONV_WEIGHT] && i < result.weight_count; i++)
        call->gradients[CONV_WEIGHT][i] = (float)result.weight[i];
    for (int filter = 0; call->gradients[CONV_BIAS] && filter < dy.shape.channels; filter++) {
        double sum = 0;
        for (size_t row = 0; row < shape_rows(dy.shape); row++)
            sum += view_get(dy, row, filter);
        call->gradients[CONV_BIAS][filter] = (float)sum;
    }
    convolution_free(&result);
}
