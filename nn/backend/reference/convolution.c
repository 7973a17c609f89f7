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
    double *padding = NEW(double, inputs);
    for (int i = 0; call_is_integer(call) && i < inputs; i++)
        padding[i] = call->parameters[CONV_ZEROS][i];
    for (size_t row = 0; row < shape_rows(y.shape); row++)
        for (int tap = 0; tap < taps; tap++) {
            size_t source;
            bool inside = window_source(call->attributes, x.shape, y.shape, row, tap, &source);
            if (!inside && !call_is_integer(call))
                continue;
            for (int filter = 0; filter < filters; filter++)
                if (kind_is_depthwise(call->kind))
                    multiply_tap(wanted, result.x + source * inputs + filter,
                                 result.weight + (size_t)tap * filters + filter, result.y + row * filters + filter, 1);
                else
                    multiply_tap(wanted, inside ? result.x + source * inputs : padding,
                                 result.weight + ((size_t)filter * taps + tap) * inputs,
                                 result.y + row * filters + filter, inputs);
        }
    free(padding);
    return result;
}

static double parameter_or(const Call *call, int parameter, size_t index, double absent) {
    return call->parameters[parameter] ? call->parameters[parameter][index] : absent;
}

static void write_output(const Call *call, double *sums) {
    View y = call->outputs[0];
    size_t channels = y.shape.channels;
    for (size_t i = 0; i < shape_count(y.shape); i++) {
        size_t channel = i % channels;
        double scales[SCALES_ROWS];
        for (int row = 0; row < SCALES_ROWS; row++)
            scales[row] = parameter_or(call, CONV_SCALES, row * channels + channel, row != SCALES_OFFSET);
        double value = sums[i] * scales[SCALES_GAIN] + parameter_or(call, CONV_BIAS, channel, 0);
        value = reference_activate(call->attributes.activation, value) * scales[SCALES_SCALE] + scales[SCALES_OFFSET];
        if (call->input_count > 1)
            value += view_get(call->inputs[1], i / channels, (int)channel) * scales[SCALES_RESIDUAL];
        sums[i] = y.type == TYPE_U8 ? fmin(fmax(round(value), 0), 255) : value;
    }
    view_write(y, sums);
}

void reference_conv(const Context *context, const Call *call) {
    (void)context;
    Convolution result = convolve(call, call->inputs[0], call->outputs[0], WANT_OUTPUT);
    write_output(call, result.y);
    convolution_free(&result);
}

void reference_requantize(const Context *context, const Call *call) {
    (void)context;
    double *values = view_read(call->inputs[0]);
    write_output(call, values);
    free(values);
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
