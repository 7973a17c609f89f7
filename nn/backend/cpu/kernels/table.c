#include "nn/backend/cpu/kernels/kernels.h"

const Kernels KERNEL(kernels) = {
    .of_kind =
        {
            [OP_PIXELS] = &KERNEL(pixels),
            [OP_REQUANTIZE] = &KERNEL(requantize),
            [OP_DEPTHWISE] = &KERNEL(depthwise),
            [OP_DEPTHWISE_INPUT_GRADIENT] = &KERNEL(depthwise),
            [OP_DEPTHWISE_WEIGHT_GRADIENT] = &KERNEL(depthwise_gradient),
            [OP_BATCHNORM] = &KERNEL(normalize),
            [OP_BATCHNORM_GRADIENT] = &KERNEL(normalize_gradient),
            [OP_ACTIVATION] = &KERNEL(normalize),
            [OP_ACTIVATION_GRADIENT] = &KERNEL(normalize_gradient),
            [OP_ADD] = &KERNEL(add),
            [OP_MAXPOOL] = &KERNEL(maxpool),
            [OP_MAXPOOL_GRADIENT] = &KERNEL(maxpool_gradient),
            [OP_UPSAMPLE] = &KERNEL(upsample),
            [OP_UPSAMPLE_GRADIENT] = &KERNEL(upsample_gradient),
            [OP_REDUCE] = &KERNEL(reduce),
            [OP_BROADCAST] = &KERNEL(broadcast),
            [OP_SAMPLE] = &KERNEL(sample),
            [OP_SAMPLE_GRADIENT] = &KERNEL(sample_gradient),
            [OP_LOSS] = &cpu_loss,
            [OP_DISTILL] = &cpu_distill,
            [OP_OPTIMIZE] = &KERNEL(optimize),
            [OP_DETECT] = &cpu_detect,
        },
    .direct = &KERNEL(direct),
    .blas = &KERNEL(blas),
    .compose = KERNEL(compose),
    .convert = KERNEL(convert),
    .measure_peaks = KERNEL(measure_peaks),
};
