// Depthwise convolutions. A vector is a run of channels, and several pixels of a line are summed side by side.
#include "nn/backend/cpu/kernels/kernels.h"

enum { PIXELS = 8 };

// Along one axis: where `tap` of the target's `place` reads the source, perhaps outside it.
FORMULA int source_place(Attributes window, bool backward, int place, int tap) {
    return backward ? (place + window.pad - tap) / window.stride : place * window.stride - window.pad + tap;
}

// Backwards, only every `stride`th tap reaches a place, so a tile's pixels lie that far apart and share their taps.
FORMULA void convolve_tile(Type type, bool backward, const Call *call, size_t image, int y, int x, int channel) {
    const View source = call->inputs[0], target = call->outputs[0];
    const Attributes window = call->attributes;
    const float *bias = call->parameters[CONV_BIAS];
    int lanes = target.shape.channels - channel;
    int step = backward ? window.stride : 1, source_step = backward ? 1 : window.stride;
    int first_row = backward ? (y + window.pad) % step : 0, first_column = backward ? (x + window.pad) % step : 0;
    Real sums[PIXELS], start = bias ? floats_load(bias + channel, lanes) : real_of(0);
    UNROLLED (i, PIXELS)
        sums[i] = start;
    int from_y = source_place(window, backward, y, first_row), left = source_place(window, backward, x, first_column);
    for (int row = first_row; row < window.size; row += step, from_y += backward ? -1 : 1) {
        if (from_y < 0 || from_y >= source.shape.height)
            continue;
        size_t line = view_row_at(&source, image, from_y, 0);
        for (int column = first_column, from_x = left; column < window.size;
             column += step, from_x += backward ? -1 : 1) {
            size_t tap = (size_t)row * window.size + column;
            Real weight = floats_load(call->parameters[CONV_WEIGHT] + tap * target.shape.channels + channel, lanes);
            if (lanes >= LANES && from_x >= 0 && from_x + (PIXELS - 1) * source_step < source.shape.width) {
                UNROLLED (i, PIXELS)
                    sums[i] += weight * real_load(type, source.data,
                                                  (line + from_x + i * source_step) * source.stride + channel, LANES);
                continue;
            }
            UNROLLED (i, PIXELS)
                if ((unsigned)(from_x + i * source_step) < (unsigned)source.shape.width)
                    sums[i] += weight * row_load(type, &source, line + from_x + i * source_step, channel);
        }
    }
    UNROLLED (i, PIXELS)
        if (x + i * step < target.shape.width)
            row_store(type, &target, view_row_at(&target, image, y, x + i * step), channel, sums[i]);
}

FORMULA void convolve_line(Type type, bool backward, const Call *call, int line) {
    Shape shape = call->outputs[0].shape;
    int step = backward ? call->attributes.stride : 1, image = line / shape.height, y = line % shape.height;
    for (int left = 0; left < shape.width; left += PIXELS * step)
        for (int x = left; x < LESSER(left + step, shape.width); x++)
            for (int channel = 0; channel < shape.channels; channel += LANES)
                convolve_tile(type, backward, call, image, y, x, channel);
}

static void convolve(const Call *call, const Workspace *work) {
    (void)work;
    const View *target = &call->outputs[0];
    bool backward = call->kind == OP_DEPTHWISE_INPUT_GRADIENT, bf16 = target->type == TYPE_BF16;
#pragma omp parallel for
    for (int line = 0; line < target->shape.batch * target->shape.height; line++)
        if (bf16 && backward)
            convolve_line(TYPE_BF16, true, call, line);
        else if (bf16)
            convolve_line(TYPE_BF16, false, call, line);
        else if (backward)
            convolve_line(TYPE_F32, true, call, line);
        else
            convolve_line(TYPE_F32, false, call, line);
}

// The sum of dy * x over `count` pixels of a line, from these rows on.
FORMULA Real correlate(Type type, const Call *call, size_t dy_row, size_t x_row, int count, int channel) {
    const View dy = call->inputs[0], x = call->inputs[1];
    size_t step = call->attributes.stride;
    Real sums[4] = {0};
    int pixel = 0;
    for (; pixel + 4 <= count; pixel += 4)
        UNROLLED (i, 4)
            sums[i] += row_load(type, &dy, dy_row + pixel + i, channel) *
                       row_load(type, &x, x_row + (pixel + i) * step, channel);
    for (; pixel < count; pixel++)
        sums[0] += row_load(type, &dy, dy_row + pixel, channel) * row_load(type, &x, x_row + pixel * step, channel);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

FORMULA void add_line_gradient(Type type, const Call *call, size_t line, float *sums) {
    const View *dy = &call->inputs[0], *x = &call->inputs[1];
    const Attributes window = call->attributes;
    int channels = dy->shape.channels;
    for (int tap = 0; tap < window.size * window.size; tap++, sums += channels) {
        int from_y = source_place(window, false, (int)(line % dy->shape.height), tap / window.size);
        int left = tap % window.size - window.pad;
        int first = DIVIDE_UP(GREATER(-left, 0), window.stride);
        int end = LESSER(DIVIDE_UP(GREATER(x->shape.width - left, 0), window.stride), dy->shape.width);
        if (from_y < 0 || from_y >= x->shape.height)
            continue;
        size_t x_row = view_row_at(x, line / dy->shape.height, from_y, first * window.stride + left);
        for (int channel = 0; channel < channels; channel += LANES)
            floats_store(sums + channel, channels - channel,
                         floats_load(sums + channel, channels - channel) +
                             correlate(type, call, line * dy->shape.width + first, x_row, end - first, channel));
    }
}

static size_t weight_count(const Call *call) {
    return (size_t)call->attributes.size * call->attributes.size * call->inputs[0].shape.channels;
}

static size_t gradient_scratch_size(const Call *call, const Workspace *work) {
    size_t own = work->threads * whole_lines(weight_count(call) * sizeof(float));
    size_t for_bias = KERNEL(sum_rows_scratch_size)(&call->inputs[0], work);
    return GREATER(own, for_bias);
}

static void weight_gradient(const Call *call, const Workspace *work) {
    const View *dy = &call->inputs[0];
    if (call->gradients[CONV_BIAS])
        KERNEL(sum_rows)(dy, work, call->gradients[CONV_BIAS]);
    if (!call->gradients[CONV_WEIGHT])
        return;
    size_t count = weight_count(call), step = whole_lines(count * sizeof(float)) / sizeof(float);
    float *parts = (float *)work->scratch;
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++) {
        float *sums = memset(parts + part * step, 0, count * sizeof(float));
        Range lines = range_part((size_t)dy->shape.batch * dy->shape.height, part, work->threads);
        for (size_t line = lines.first; line < lines.end; line++)
            if (dy->type == TYPE_BF16)
                add_line_gradient(TYPE_BF16, call, line, sums);
            else
                add_line_gradient(TYPE_F32, call, line, sums);
    }
    KERNEL(sum_parts)(call->gradients[CONV_WEIGHT], parts, count, work->threads, step);
}

const Kernel KERNEL(depthwise) = {convolve, NULL};
const Kernel KERNEL(depthwise_gradient) = {weight_gradient, gradient_scratch_size};
