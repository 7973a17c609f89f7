// The reference kernels: plain loops in double precision. They share no formula with nn/math/, so that they check it.
// They allocate as they go, and device memory is host memory.
#pragma once
#include "nn/backend/backend.h"

#include <math.h>

typedef void ReferenceKernel(const Context *context, const Call *call);

ReferenceKernel reference_conv, reference_conv_input_gradient, reference_conv_weight_gradient, reference_requantize;
ReferenceKernel reference_batchnorm, reference_batchnorm_gradient, reference_activation, reference_activation_gradient;
ReferenceKernel reference_pixels, reference_add, reference_concat, reference_split;
ReferenceKernel reference_maxpool, reference_maxpool_gradient, reference_upsample, reference_upsample_gradient;
ReferenceKernel reference_reduce, reference_broadcast, reference_sample, reference_sample_gradient;
ReferenceKernel reference_loss, reference_distill, reference_optimize, reference_detect;

void reference_call(const Context *context, const Call *call);
void reference_compose(const Composition *compositions, View pixels);

// OP_LOSS, with the quantities that carry no gradient (CIoU's alpha and the objectness target) worked out from `held`,
// one head for each level. Finite differences move the call's heads and leave these.
void reference_loss_holding(const Context *context, const Call *call, const View *held);
// OP_DISTILL in the same way. Returns the loss whose gradient it adds.
double reference_distill_holding(const Context *context, const Call *call, View held);

double reference_activate(Activation activation, double x);

enum { REFERENCE_SIZE_CAP = 10 }; // on the logit of an exponential size

static inline double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static inline double view_get(View view, size_t row, int channel) {
    return type_load(view.type, view.data, row * view.stride + channel);
}

static inline void view_set(View view, size_t row, int channel, double value) {
    type_store(view.type, view.data, row * view.stride + channel, value);
}

// A dense copy, which the caller frees; and its way back.
double *view_read(View view);
void view_write(View view, const double *values);

static inline size_t row_at(Shape shape, int image, int y, int x) {
    return ((size_t)image * shape.height + y) * shape.width + x;
}

// The row of `input` that a window's row-major `tap` reads for `row` of `output`; false in the padding.
bool window_source(Attributes window, Shape input, Shape output, size_t row, int tap, size_t *source);
