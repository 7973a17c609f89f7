// Our own kernels, as the C side of the back end sees them. Widths, strides and slice offsets are multiples of PACK.
#pragma once
#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "nn/backend/backend.h"

enum { PACK = 8 }; // channels that a thread moves at once: 16 bytes in half precision

// What a call needs besides its operands, in bytes.
typedef struct {
    size_t zeroed;  // cleared before each run
    size_t scratch; // any contents
} Needs;

typedef struct Exchange Exchange;

typedef struct {
    cudaStream_t stream;
    Exchange *exchange; // NULL without a team
    int processors;
    const Context *context;
    void *zeroed, *scratch;
    void *weights; // STORE_VALUES in `precision`, or NULL in float32
    Type precision;
} Launch;

// A failed launch is left for cudaGetLastError.
typedef struct {
    void (*launch)(const Launch *launch, const Call *call);
    Needs (*needs)(const Context *context, const Call *call); // NULL for nothing
} Kernel;

extern const Kernel kernel_pixels, kernel_normalize, kernel_normalize_gradient, kernel_add, kernel_maxpool,
    kernel_maxpool_gradient, kernel_upsample, kernel_upsample_gradient, kernel_loss, kernel_optimize, kernel_detect;
extern const Kernel kernel_reduce, kernel_broadcast, kernel_sample, kernel_sample_gradient;
extern const Kernel kernel_distill, kernel_sum_gradients;
extern const Kernel kernel_depthwise, kernel_depthwise_gradient;

// The parts of OP_CONV and OP_CONV_WEIGHT_GRADIENT that concern the bias.
extern const Kernel kernel_bias, kernel_bias_gradient;

// Between float32 and half precision. `count` is a multiple of PACK.
void launch_narrow(const Launch *launch, const float *source, void *target, size_t count);
void launch_widen(const Launch *launch, const void *source, float *target, size_t count);

// Sums over the context's team, in place, which kernels after these calls can read. All run on one stream of their
// own, so the first also waits for those of the second. A failure is left for exchange_check.
typedef enum { SUM_FLOATS, SUM_DOUBLES, SUM_INTEGERS } SumType;
void launch_sum(const Launch *launch, void *values, size_t count, SumType type);
void launch_finish_sums(const Launch *launch); // those of kernel_sum_gradients

// The compositions and their tiles' pixels are in device memory.
void launch_compose(const Launch *launch, const Composition *compositions, View pixels);

#ifdef __cplusplus
}
#endif
