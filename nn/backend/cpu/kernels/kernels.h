// What the files compiled for one instruction set offer each other and table.c.
#pragma once
#include "nn/backend/cpu/vector.h"

#include "nn/backend/cpu/convolution.h"

// A loop whose count is a constant after inlining, so that the arrays that it indexes can live in registers.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `index`
#define UNROLLED(index, count) _Pragma("GCC unroll 24") for (int index = 0; index < (count); index++)

// Bytes to leave between what two threads keep writing. Any nearer, and their prefetchers take each other's lines.
enum { THREAD_GAP = 4096 };

extern const Kernel KERNEL(pixels), KERNEL(add), KERNEL(normalize), KERNEL(normalize_gradient), KERNEL(maxpool),
    KERNEL(maxpool_gradient), KERNEL(upsample), KERNEL(upsample_gradient), KERNEL(optimize);
extern const Kernel KERNEL(reduce), KERNEL(broadcast), KERNEL(sample), KERNEL(sample_gradient);
extern const Kernel KERNEL(depthwise), KERNEL(depthwise_gradient), KERNEL(requantize);
extern const Method KERNEL(direct), KERNEL(winograd), KERNEL(blas);

void KERNEL(compose)(const Composition *compositions, View pixels);
void KERNEL(convert)(View target, View source);
Peaks KERNEL(measure_peaks)(float *values, size_t count, bool byte_dot, int threads);

// Adds up `parts` arrays of `count` values, which start `step` values apart.
void KERNEL(sum_parts)(float *sums, const float *first, size_t count, int parts, size_t step);

// The sum over the rows of each channel.
void KERNEL(sum_rows)(const View *view, const Workspace *work, float *sums);
size_t KERNEL(sum_rows_scratch_size)(const View *view, const Workspace *work);

// The channels from `channel` on, of one row. `type` is the view's, and a constant where speed matters.
FORMULA Real row_load(Type type, const View *view, size_t row, int channel) {
    return real_load(type, view->data, row * view->stride + channel, view->shape.channels - channel);
}

FORMULA void row_store(Type type, const View *view, size_t row, int channel, Real value) {
    real_store(type, view->data, row * view->stride + channel, view->shape.channels - channel, value);
}
