// Every kind of node, with what its kernel computes. This is the contract between the graph and the back ends.
// Brackets mark optional operands. Tensors have the program's precision unless a type is named. Every output is
// written whole, and parameter gradients are overwritten, not added to.
#pragma once
#include <stdbool.h>

typedef enum {
    // (pixels: u8, 3 channels) -> y = pixels / 255, with each `stride` x `stride` block of pixels gathered into one
    // row, as (block row, block column, colour). y has `size` channels; any further ones are zero. If y is u8, it holds
    // the bytes themselves.
    OP_PIXELS,

    // (x [, residual]; weight [, bias]) -> y = activation(weight * x + bias) + residual. Weights are (filters, size,
    // size, inputs). y is f32 if `precise`, as a 1x1 head is (f64 stays f64). There is neither an activation nor a
    // residual unless the back end takes them.
    // A `deformable` one has offsets as a second input; the deform pass splits it, so no back end sees that.
    // In int8, (x: u8 [, residual]; weight, bias, scales, zeros) -> y = OP_REQUANTIZE of weight * x. The weights are
    // whole numbers, and x is padded with `zeros`, one for each channel.
    OP_CONV,
    // (dy; weight) -> dx
    OP_CONV_INPUT_GRADIENT,
    // (dy, x; weight [, bias]) -> nothing but the parameters' gradients
    OP_CONV_WEIGHT_GRADIENT,

    // (x [, residual]; -, bias, scales) -> y = activation(x * gain + bias) * scale + residual * weight + offset, with
    // one row of `scales` for each of those four. x is never u8. A u8 y is rounded to nearest, and saturates.
    OP_REQUANTIZE,

    // The same three as for OP_CONV, with each channel convolved on its own and no activation.
    // Weights are (1, size, size, channels).
    OP_DEPTHWISE,
    OP_DEPTHWISE_INPUT_GRADIENT,
    OP_DEPTHWISE_WEIGHT_GRADIENT,

    // (x [, residual]; gamma, beta, mean, variance) -> y = activation(gamma * normalised x + beta) + residual.
    // With `batch_statistics`, x is normalised by its own mean and biased variance; a second output (f32, two rows:
    // mean, and 1 / sqrt(variance + epsilon)) saves them; and the parameters mean and variance move towards the
    // batch's (variance unbiased) by `momentum`, unless those are not finite.
    OP_BATCHNORM,
    // (x [, saved], dy...; gamma, beta, mean, variance) -> dx, for the sum of the 1 to 3 dy. `saved` is there with
    // `batch_statistics`, and only then are gamma's and beta's gradients written (those that are not NULL).
    OP_BATCHNORM_GRADIENT,

    // (x [, residual]; [bias]) -> y = activation(x + bias) + residual
    OP_ACTIVATION,
    // (x, dy...; [bias]) -> dx, for the sum of the 1 to 3 dy. The bias is a folded one and gets no gradient.
    OP_ACTIVATION_GRADIENT,

    // (x...) -> their sum: zeros with no input, and a copy with one. That, OP_MAXPOOL and OP_UPSAMPLE also move u8.
    OP_ADD,

    // Along channels. The alias pass turns both into views or copies, so no back end sees them. A part of a split may
    // have no reader. With `groups`, the whole is that many runs of channels, which pruning keeps equally wide.
    OP_CONCAT,
    OP_SPLIT,

    // (x) -> y [, winner: u8, the row-major tap of the first maximum]. Padding never wins; `size` is at most 15.
    // Below and to the right, the padding is `pad` + `extra_pad`.
    OP_MAXPOOL,
    // (dy, winner) -> dx
    OP_MAXPOOL_GRADIENT,

    // (x) -> y, nearest neighbour, by `stride`
    OP_UPSAMPLE,
    // (dy) -> dx
    OP_UPSAMPLE_GRADIENT,

    // Each pixel of a summary stands for a region of an H x W map. With neither `rows` nor `columns`, the summary is
    // one pixel, for the whole map. Otherwise it is a 1 x (H + W) strip, for each row and then each column; the
    // regions of a part that is not asked for are empty. With `mean`, values are divided by their region's size.
    // (x [, factor]) -> summary = the sum of x * factor over each region
    OP_REDUCE,
    // (summary [, factor]) -> y = factor * the sum of the summary's pixels whose regions hold this pixel
    OP_BROADCAST,

    // (x, offsets) -> columns: for each of the window's K row-major taps, x's channels, sampled bilinearly and
    // multiplied by a mask. Channels 2t and 2t + 1 of `offsets` move tap t down and right, in pixels, and 2K + t is its
    // mask's logit; any further ones are padding. x is zero outside the map.
    OP_SAMPLE,
    // (dcolumns, x, offsets) -> doffsets (zero in padding channels) [, dx]. At a whole coordinate, the slope is the
    // one towards the next higher.
    OP_SAMPLE_GRADIENT,

    // (head: f32 for each level, targets: a TargetList) -> the gradient of each head, zero in padding channels.
    // The gradient is of (box + object + class) * batch * totals->loss_scale; the three terms are added to `totals`.
    OP_LOSS,

    // (head: f32, gradient, teacher's head: f32) -> gradient + that of the distillation loss (nn/math/distill.h) at
    // `level`, times batch * totals->loss_scale. The engine adds the last input, which is the teacher's own memory.
    OP_DISTILL,

    // (; parameter) -> nothing. Starts to sum `size` gradients, from that parameter's on, over the processes of a team.
    // OP_OPTIMIZE waits for them all.
    OP_SUM_GRADIENTS,

    // (step: a StepSettings) -> nothing. Accumulates gradients and updates the stores: see nn/math/optimizer.h.
    OP_OPTIMIZE,

    // (head: f32 for each level) -> (detections: bytes of [batch][most_detections] Detection, best first, in input
    // pixels and not clipped; counts: bytes of [batch] int). Equal scores go by (level, row, column, anchor, class).
    OP_DETECT,

    OP_KIND_COUNT
} OpKind;

static inline bool kind_is_depthwise(OpKind kind) {
    return kind >= OP_DEPTHWISE && kind <= OP_DEPTHWISE_WEIGHT_GRADIENT;
}

typedef enum {
    ACTIVATION_LINEAR,
    ACTIVATION_SILU,
    ACTIVATION_RELU,
    ACTIVATION_LEAKY, // slope 0.1
    ACTIVATION_HARDSWISH,
    ACTIVATION_SIGMOID,
    ACTIVATION_MISH, // x * tanh(log(1 + exp(x)))
    ACTIVATION_COUNT
} Activation;

// A gradient node has its forward node's attributes.
typedef struct {
    int size, stride, pad, extra_pad;
    int groups;
    Activation activation;
    bool precise, deformable;
    bool rows, columns, mean;
    bool batch_statistics;
    float epsilon, momentum;
    int level;
} Attributes;

enum { MOST_OPERANDS = 8, MOST_PARAMETERS = 4, MOST_SUMMED_GRADIENTS = 3 };
enum { CONV_WEIGHT, CONV_BIAS, CONV_SCALES, CONV_ZEROS };
enum { SCALES_GAIN, SCALES_SCALE, SCALES_RESIDUAL, SCALES_OFFSET, SCALES_ROWS };
enum { DISTILL_HEAD, DISTILL_GRADIENT, DISTILL_TEACHER };
enum { NORM_GAMMA, NORM_BETA, NORM_MEAN, NORM_VARIANCE };
