// Kernels that move or add rows: conversion, OP_PIXELS, OP_ADD, and upsampling with its gradient.
#include "nn/backend/cpu/kernels/kernels.h"

#include <omp.h>

void KERNEL(convert)(View target, View source) {
    size_t rows = shape_rows(source.shape);
    for (size_t row = 0; row < rows; row++)
        for (int channel = 0; channel < source.shape.channels; channel += LANES)
            row_store(target.type, &target, row, channel, row_load(source.type, &source, row, channel));
}

void KERNEL(sum_parts)(float *sums, const float *first, size_t count, int parts, size_t step) {
#pragma omp parallel for
    for (size_t i = 0; i < count; i += LANES) {
        int lanes = (int)LESSER(count - i, LANES);
        Real sum = floats_load(first + i, lanes);
        for (int part = 1; part < parts; part++)
            sum += floats_load(first + part * step + i, lanes);
        floats_store(sums + i, lanes, sum);
    }
}

static size_t pixel_line_size(const Call *call) {
    return whole_lines((size_t)call->outputs[0].shape.width * call->outputs[0].shape.channels);
}

static size_t pixels_scratch_size(const Call *call, const Workspace *work) {
    return work->threads * pixel_line_size(call);
}

FORMULA void gather_blocks(const View *pixels, Shape shape, size_t line, int block, uint8_t *bytes) {
    size_t run = 3 * (size_t)block;
    for (int y = 0; y < block; y++) {
        size_t row = view_row_at(pixels, line / shape.height, (int)(line % shape.height) * block + y, 0);
        const uint8_t *source = (const uint8_t *)view_row(pixels, row);
        for (size_t x = 0; x < (size_t)shape.width; x++)
            memcpy(bytes + x * shape.channels + y * run, source + x * run, run);
    }
}

// Each line is put in order as bytes, so that it can be converted in whole vectors.
static void pixels(const Call *call, const Workspace *work) {
    const View x = call->inputs[0], y = call->outputs[0];
    bool dense = !view_is_slice(&y);
    int runs = dense ? 1 : y.shape.width, length = y.shape.width * y.shape.channels / runs;
#pragma omp parallel firstprivate(x, y)
    {
        uint8_t *bytes = (uint8_t *)work->scratch + omp_get_thread_num() * pixel_line_size(call);
        memset(bytes, 0, pixel_line_size(call));
#pragma omp for nowait
        for (size_t line = 0; line < (size_t)y.shape.batch * y.shape.height; line++) {
            if (call->attributes.stride == 2)
                gather_blocks(&x, y.shape, line, 2, bytes);
            else
                gather_blocks(&x, y.shape, line, call->attributes.stride, bytes);
            for (size_t run = 0; run < (size_t)runs; run++) {
                char *target = view_row(&y, line * y.shape.width + run);
                if (y.type == TYPE_U8)
                    memcpy(target, bytes + run * length, length);
                for (int i = 0; y.type != TYPE_U8 && i < length; i += LANES)
                    real_store(y.type, target, i, length - i,
                               real_load(TYPE_U8, bytes, run * length + i, length - i) * (1 / 255.0f));
            }
        }
    }
}

// The processor's own prefetching loses the thread in the gaps of a slice.
FORMULA Real row_load_ahead(const View *view, size_t row, int channel) {
    enum { ROWS_AHEAD = 16 };
    Type type = view->type;
    __builtin_prefetch((const char *)view->data + ((row + ROWS_AHEAD) * view->stride + channel) * type_size(type));
    return row_load(type, view, row, channel);
}

static void add(const Call *shared, const Workspace *work) {
    (void)work;
#pragma omp parallel
    {
        const Call call = *shared;
        const View *y = &call.outputs[0], *x = call.inputs;
#pragma omp for nowait
        for (size_t row = 0; row < shape_rows(y->shape); row++)
            for (int channel = 0; channel < y->shape.channels; channel += LANES) {
                Real sum = call.input_count ? row_load_ahead(&x[0], row, channel) : real_of(0);
                for (int i = 1; i < call.input_count; i++)
                    sum += row_load_ahead(&x[i], row, channel);
                row_store(y->type, y, row, channel, sum);
            }
    }
}

static void upsample(const Call *call, const Workspace *work) {
    (void)work;
    const View x = call->inputs[0], y = call->outputs[0];
    size_t factor = call->attributes.stride, row_size = x.shape.channels * type_size(x.type);
#pragma omp parallel for firstprivate(x, y)
    for (size_t line = 0; line < (size_t)y.shape.batch * y.shape.height; line++)
        for (size_t column = 0; column < (size_t)x.shape.width; column++)
            for (size_t i = 0; i < factor; i++)
                memcpy(view_row(&y, line * y.shape.width + column * factor + i),
                       view_row(&x, line / factor * x.shape.width + column), row_size);
}

static void upsample_gradient(const Call *call, const Workspace *work) {
    (void)work;
    const View dy = call->inputs[0], dx = call->outputs[0];
    size_t factor = call->attributes.stride;
#pragma omp parallel for firstprivate(dy, dx)
    for (size_t row = 0; row < shape_rows(dx.shape); row++) {
        size_t corner = (row / dx.shape.width * dy.shape.width + row % dx.shape.width) * factor;
        for (int channel = 0; channel < dx.shape.channels; channel += LANES) {
            Real sum = {0};
            for (size_t y = 0; y < factor; y++)
                for (size_t x = 0; x < factor; x++)
                    sum += row_load_ahead(&dy, corner + y * dy.shape.width + x, channel);
            row_store(dx.type, &dx, row, channel, sum);
        }
    }
}

const Kernel KERNEL(pixels) = {pixels, pixels_scratch_size}, KERNEL(add) = {add, NULL};
const Kernel KERNEL(upsample) = {upsample, NULL}, KERNEL(upsample_gradient) = {upsample_gradient, NULL};
