// Each channel of a u8 tensor has a step and a zero of its own. A convolution's weights take in the steps and its bias
// the zeros, so that its kernel multiplies plain bytes.
#include "base/memory.h"
#include "nn/ops/op.h"
#include "nn/passes/passes.h"

#include <math.h>
#include <omp.h>

// value = (byte - zero) * step
typedef struct {
    float step, zero;
} Coding;

// `spreads` is NULL for a float tensor.
static Coding coding_of(const Spread *spreads, int channel) {
    if (!spreads)
        return (Coding){1, 0};
    float step = fmaxf(spreads[channel].high - spreads[channel].low, 1e-6f) / 255;
    return (Coding){step, roundf(-spreads[channel].low / step)};
}

// For each input of a filter, over all of its taps.
typedef struct {
    float *steps, *zeros, *means; // the last in bytes, less the zero
    size_t count;
} Inputs;

// Returns the filter's gain. Its bias also makes up for what rounding does to the mean output.
static float round_filter(float *weights, Inputs inputs, int largest_weight, float *bias) {
    float largest = 1e-30f, rounder = 0x1.8p23f; // adding it leaves no bits for a fraction
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < inputs.count; i++) {
        weights[i] *= inputs.steps[i];
        largest = GREATER(largest, fabsf(weights[i]));
    }
    float gain = largest / (float)largest_weight, inverse = 1 / gain;
    double shift = 0;
#pragma omp simd reduction(+ : shift)
    for (size_t i = 0; i < inputs.count; i++) {
        float exact = weights[i] * inverse;
        weights[i] = exact + rounder - rounder;
        shift += (exact - weights[i]) * inputs.means[i] - weights[i] * inputs.zeros[i];
    }
    *bias += (float)(shift * gain);
    return gain;
}

static void round_weights(const Graph *graph, const Node *conv, const Spread *spreads, int largest_weight,
                          float *values, float *memory) {
    float *weights = values + PARAMETER(graph, conv, CONV_WEIGHT)->offset;
    float *biases = values + PARAMETER(graph, conv, CONV_BIAS)->offset;
    float *scales = values + PARAMETER(graph, conv, CONV_SCALES)->offset;
    float *zeros = values + PARAMETER(graph, conv, CONV_ZEROS)->offset;
    Shape shape = PARAMETER(graph, conv, CONV_WEIGHT)->shape;
    size_t count = shape_count(shape) / shape.batch;
    Inputs inputs = {memory, memory + count, memory + 2 * count, count};
    for (size_t i = 0; i < count; i++) {
        int channel = (int)(i % shape.channels);
        Coding coding = coding_of(spreads, channel);
        inputs.steps[i] = coding.step;
        inputs.zeros[i] = zeros[channel] = coding.zero;
        inputs.means[i] = spreads[channel].mean / coding.step;
    }
    for (int filter = 0; filter < shape.batch; filter++)
        scales[SCALES_GAIN * shape.batch + filter] =
            round_filter(weights + filter * count, inputs, largest_weight, &biases[filter]);
}

static void set_scales(const Graph *graph, const Node *node, Spread *const *spreads, float *scales) {
    int channels = OUTPUT(graph, node, 0)->shape.channels;
    for (int i = 0; i < channels; i++) {
        Coding output = coding_of(spreads[node->outputs[0]], i);
        Coding residual = coding_of(node->input_count > 1 ? spreads[node->inputs[1]] : NULL, i);
        scales[SCALES_GAIN * channels + i] = 1;
        scales[SCALES_SCALE * channels + i] = 1 / output.step;
        scales[SCALES_RESIDUAL * channels + i] = residual.step / output.step;
        scales[SCALES_OFFSET * channels + i] = output.zero - residual.zero * residual.step / output.step;
    }
}

static size_t largest_filter(const Graph *graph) {
    size_t largest = 0;
    for (int i = 0; i < graph->parameter_count; i++) {
        Shape shape = graph->parameters[i].shape;
        largest = GREATER(largest, (size_t)shape.height * shape.width * shape.channels);
    }
    return largest;
}

void quantize_values(const Graph *graph, Spread *const *spreads, int largest_weight, float *values) {
    size_t share = 3 * largest_filter(graph);
    float *memory = NEW(float, share *omp_get_max_threads());
#pragma omp parallel for schedule(dynamic)
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = &graph->nodes[index];
        if ((node->kind != OP_CONV && node->kind != OP_REQUANTIZE) || node->parameter_count <= CONV_SCALES)
            continue;
        set_scales(graph, node, spreads, values + PARAMETER(graph, node, CONV_SCALES)->offset);
        if (node->kind == OP_CONV)
            round_weights(graph, node, spreads[node->inputs[0]], largest_weight, values,
                          memory + share * omp_get_thread_num());
    }
    free(memory);
}
