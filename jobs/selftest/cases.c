// The table of op cases. Each also runs on slices of wider tensors, where the device takes a row stride.
#include "jobs/selftest/cases.h"

#include "base/memory.h"

#define WINDOW(side, step, border) .attributes = {.size = (side), .stride = (step), .pad = (border)}
#define CONV(side, step, border, ...) .attributes = {.size = (side), .stride = (step), .pad = (border), __VA_ARGS__}
#define NORM(batch, function)                                                                                          \
    .attributes = {.activation = (function), .batch_statistics = (batch), .epsilon = 1e-3f, .momentum = 0.3f}
#define BATCH NORM(true, ACTIVATION_SILU)
#define RUNNING NORM(false, ACTIVATION_SILU)
#define SILU .attributes = {.activation = ACTIVATION_SILU}

// clang-format off
static const Case pixels[] = {
    {"plain", {2, 7, 13, 3}, WINDOW(0, 1, 0), .count = 3},
    {"padded", {1, 5, 37, 3}, WINDOW(0, 1, 0), .count = 4},
    {"blocks of 2", {3, 10, 14, 3}, WINDOW(0, 2, 0), .count = 12},
    {"blocks of 2, padded", {2, 66, 70, 3}, WINDOW(0, 2, 0), .count = 16},
    {"blocks of 2, as bytes", {2, 10, 70, 3}, WINDOW(0, 2, 0), IN_BYTES, 12},
    {"blocks of 4", {1, 12, 20, 3}, WINDOW(0, 4, 0), .count = 51},
};

// These serve all three kernels. Without a count of filters, there are three more than the inputs.
static const Case convs[] = {
    {"1x1", {2, 3, 5, EVERY_WIDTH}, WINDOW(1, 1, 0), .count = 21},
    {"1x1, one filter", {2, 5, 3, 24}, WINDOW(1, 1, 0), WITH_BIAS, 1},
    {"1x1, many filters", {1, 3, 5, 40}, WINDOW(1, 1, 0), WITH_BIAS, 520},
    {"1x1, many rows", {3, 37, 29, 16}, WINDOW(1, 1, 0), WITH_BIAS, 24},
    {"1x1, many rows, uneven groups", {2, 17, 19, 8}, WINDOW(1, 1, 0), WITH_BIAS, 200},
    {"1x1, stride 2", {2, 7, 6, 13}, WINDOW(1, 2, 0)},
    {"3x3", {2, 5, 4, EVERY_WIDTH}, WINDOW(3, 1, 1), .count = 7},
    {"3x3, whole vectors", {2, 7, 9, 32}, WINDOW(3, 1, 1), WITH_BIAS, 64},
    {"3x3, many rows", {2, 35, 31, 8}, WINDOW(3, 1, 1)},
    {"3x3, one pixel", {3, 1, 1, 24}, WINDOW(3, 1, 1)},
    {"3x3, no padding", {1, 7, 9, 13}, WINDOW(3, 1, 0)},
    {"3x3, stride 2, even sides", {2, 8, 12, 33}, WINDOW(3, 2, 1)},
    {"3x3, stride 2, odd sides", {3, 9, 7, 7}, WINDOW(3, 2, 1), WITH_BIAS},
    {"5x5", {1, 6, 7, 7}, WINDOW(5, 1, 2)},
    {"6x6 stem", {2, 18, 22, 3}, WINDOW(6, 2, 2), .count = 16},
    {"3x3 stem", {2, 9, 11, 12}, WINDOW(3, 1, 1), .count = 16},
    {"precise head", {2, 5, 3, 64}, CONV(1, 1, 0, .precise = true), WITH_BIAS, 255},
    {"precise, one class", {3, 9, 7, 33}, CONV(1, 1, 0, .precise = true), WITH_BIAS, 18},
};

static const Case activated_convs[] = {
    {"1x1, activated", {2, 5, 7, 24}, WINDOW(1, 1, 0), WITH_BIAS | EVERY_ACTIVATION},
    {"3x3, activated", {1, 7, 5, 13}, WINDOW(3, 1, 1), WITH_BIAS | EVERY_ACTIVATION},
    {"3x3, stride 2, activated, no bias", {2, 6, 8, 16}, CONV(3, 2, 1, .activation = ACTIVATION_SILU)},
    {"3x3, residual", {2, 7, 9, EVERY_WIDTH}, CONV(3, 1, 1, .activation = ACTIVATION_SILU), WITH_BIAS | WITH_RESIDUAL, 32},
    {"1x1, residual, activated", {3, 17, 13, 24}, WINDOW(1, 1, 0), WITH_BIAS | WITH_RESIDUAL | EVERY_ACTIVATION},
};

#define SILU_CONV(side, step, border) CONV(side, step, border, .activation = ACTIVATION_SILU)
static const Case integer_convs[] = {
    {"1x1", {2, 3, 5, EVERY_WIDTH}, SILU_CONV(1, 1, 0), IN_BYTES},
    {"1x1, many rows, activated", {3, 17, 19, 16}, WINDOW(1, 1, 0), IN_BYTES | EVERY_ACTIVATION, 48},
    {"3x3, residual", {2, 5, 4, EVERY_WIDTH}, SILU_CONV(3, 1, 1), IN_BYTES | BYTE_RESIDUAL, 40},
    {"3x3, float residual", {1, 7, 9, 32}, SILU_CONV(3, 1, 1), IN_BYTES | WITH_RESIDUAL, 64},
    {"3x3, to floats", {2, 9, 7, 13}, SILU_CONV(3, 1, 1), BYTE_RESIDUAL},
    {"3x3, stride 2", {2, 8, 11, 33}, SILU_CONV(3, 2, 1), IN_BYTES, 64},
    {"3x3 stem", {2, 35, 31, 12}, SILU_CONV(3, 1, 1), IN_BYTES, 32},
    {"6x6 stem", {1, 18, 22, 3}, SILU_CONV(6, 2, 2), IN_BYTES, 16},
    {"precise head", {2, 5, 3, 64}, CONV(1, 1, 0, .precise = true), .count = 255},
};

static const Case requantizations[] = {
    {"to bytes", {2, 9, 5, EVERY_WIDTH}, .options = IN_BYTES},
    {"residual, activated", {1, 7, 11, 24}, .options = IN_BYTES | BYTE_RESIDUAL | EVERY_ACTIVATION},
    {"to floats", {2, 3, 5, 13}, SILU, WITH_RESIDUAL},
};

static const Case frozen_convs[] = {
    {"frozen bias", {2, 5, 7, 13}, WINDOW(3, 1, 1), WITH_BIAS | NO_SECOND_GRADIENT},
    {"frozen weight", {2, 5, 7, 13}, WINDOW(1, 1, 0), WITH_BIAS | NO_FIRST_GRADIENT},
};

static const Case depthwise_convs[] = {
    {"3x3", {2, 5, 11, EVERY_WIDTH}, WINDOW(3, 1, 1)},
    {"3x3, many rows", {2, 35, 31, 24}, WINDOW(3, 1, 1), WITH_BIAS},
    {"3x3, one pixel", {3, 1, 1, 24}, WINDOW(3, 1, 1)},
    {"3x3, stride 2, even sides", {2, 8, 40, 33}, WINDOW(3, 2, 1)},
    {"3x3, stride 2, no padding", {3, 8, 21, 16}, WINDOW(3, 2, 0), WITH_BIAS},
    {"7x7, wider than the map", {1, 6, 2, 80}, WINDOW(7, 1, 3)},
    {"4x4, stride 3, wide padding", {1, 7, 29, 16}, WINDOW(4, 3, 3), WITH_BIAS},
    {"1x1, stride 2", {2, 7, 6, 13}, WINDOW(1, 2, 0), WITH_BIAS},
};

static const Case norms[] = {
    {"batch", {2, 5, 7, EVERY_WIDTH}, BATCH},
    {"batch, residual", {3, 3, 3, EVERY_WIDTH}, BATCH, WITH_RESIDUAL},
    {"batch, activated", {2, 5, 3, 33}, BATCH, EVERY_ACTIVATION},
    {"batch, many rows", {3, 47, 53, 8}, BATCH},
    {"batch, many wide rows", {2, 23, 19, 72}, BATCH, WITH_RESIDUAL},
    {"batch, many rows, uneven groups", {2, 17, 19, 136}, BATCH},
    {"batch, two rows", {2, 1, 1, 3}, BATCH},
    {"batch, large mean", {2, 33, 31, 13}, BATCH, LARGE_MEAN},
    {"batch, not finite", {2, 5, 7, 24}, BATCH, NOT_FINITE},
    {"running", {2, 3, 5, EVERY_WIDTH}, RUNNING},
    {"running, activated, residual", {1, 5, 7, 24}, RUNNING, EVERY_ACTIVATION | WITH_RESIDUAL},
};

static const Case norm_gradients[] = {
    {"batch", {2, 5, 7, EVERY_WIDTH}, BATCH, .count = 1},
    {"batch, sum of 2", {3, 3, 3, EVERY_WIDTH}, BATCH, .count = 2},
    {"batch, sum of 3, activated", {2, 5, 3, 33}, BATCH, EVERY_ACTIVATION, 3},
    {"batch, many rows", {3, 47, 53, 8}, BATCH, .count = 1},
    {"batch, many wide rows", {2, 23, 19, 72}, BATCH, .count = 2},
    {"batch, many rows, uneven groups", {2, 17, 19, 136}, BATCH, .count = 1},
    {"batch, large mean", {2, 33, 31, 13}, BATCH, LARGE_MEAN, 1},
    {"batch, frozen gamma", {2, 3, 5, 13}, BATCH, NO_FIRST_GRADIENT, 1},
    {"batch, frozen beta", {2, 3, 5, 13}, BATCH, NO_SECOND_GRADIENT, 2},
    {"batch, both frozen", {2, 3, 5, 24}, BATCH, NO_FIRST_GRADIENT | NO_SECOND_GRADIENT, 1},
    {"running", {2, 3, 5, EVERY_WIDTH}, RUNNING, .count = 1},
    {"running, sum of 2, activated", {1, 5, 7, 24}, RUNNING, EVERY_ACTIVATION, 2},
    {"running, sum of 3, many rows", {2, 31, 33, 13}, RUNNING, .count = 3},
};

// These serve both kernels: the count is of summed gradients.
static const Case activations[] = {
    {"plain", {2, 3, 5, 13}, SILU, EVERY_ACTIVATION, 1},
    {"bias", {2, 3, 5, EVERY_WIDTH}, SILU, WITH_BIAS, 1},
    {"residual or sum of 2", {1, 5, 3, EVERY_WIDTH}, SILU, WITH_RESIDUAL, 2},
    {"bias, residual or sum of 3", {1, 7, 5, 33}, SILU, EVERY_ACTIVATION | WITH_BIAS | WITH_RESIDUAL, 3},
    {"saturated", {1, 7, 5, 24}, SILU, EVERY_ACTIVATION | SATURATED, 1},
    {"many rows", {2, 43, 41, 13}, SILU, WITH_BIAS | WITH_RESIDUAL, 2},
};

static const Case adds[] = {
    {"of none", {2, 3, 5, EVERY_WIDTH}, .count = 0},
    {"copy", {2, 3, 5, EVERY_WIDTH}, .count = 1},
    {"copy of bytes", {2, 3, 5, 37}, .options = IN_BYTES, 1},
    {"of 2", {2, 3, 5, EVERY_WIDTH}, .count = 2},
    {"of 3, many rows", {2, 43, 41, 13}, .count = 3},
    {"of 4", {1, 7, 5, 33}, .count = 4},
    {"of the most", {1, 7, 5, 24}, .count = MOST_OPERANDS},
};

static const Case byte_pools[] = {{"bytes", {2, 7, 6, 37}, WINDOW(5, 1, 2), IN_BYTES}};
static const Case byte_upsamples[] = {{"bytes", {2, 3, 4, 37}, WINDOW(0, 2, 0), IN_BYTES}};

static const Case pools[] = {
    {"5x5", {2, 7, 4, EVERY_WIDTH}, WINDOW(5, 1, 2), WITH_WINNER},
    {"5x5, no winner", {1, 3, 7, EVERY_WIDTH}, WINDOW(5, 1, 2)},
    {"5x5, ties", {2, 9, 7, 33}, WINDOW(5, 1, 2), WITH_WINNER | WITH_TIES},
    {"5x5, many rows", {3, 21, 19, 24}, WINDOW(5, 1, 2), WITH_WINNER},
    {"5x5, one pixel", {2, 1, 1, 13}, WINDOW(5, 1, 2), WITH_WINNER},
    {"13x13", {1, 9, 15, 13}, WINDOW(13, 1, 6), WITH_WINNER},
    {"15x15", {1, 17, 16, 7}, WINDOW(15, 1, 7), WITH_WINNER},
    {"3x3, stride 2, ties", {2, 9, 8, 24}, WINDOW(3, 2, 1), WITH_WINNER | WITH_TIES},
    {"2x2, stride 2, a row left over", {2, 7, 8, 13}, WINDOW(2, 2, 0), WITH_WINNER},
    {"2x2, padded at the ends", {2, 5, 7, 24}, CONV(2, 1, 0, .extra_pad = 1), WITH_WINNER},
    {"2x2, stride 2, padded at the ends", {2, 7, 8, 13}, CONV(2, 2, 0, .extra_pad = 1), WITH_WINNER | WITH_TIES},
};

static const Case upsamples[] = {
    {"by 2", {2, 3, 5, EVERY_WIDTH}, WINDOW(0, 2, 0)},
    {"by 2, many rows", {3, 17, 19, 13}, WINDOW(0, 2, 0)},
    {"by 3", {1, 5, 3, 33}, WINDOW(0, 3, 0)},
};

// These serve both kernels.
static const Case summaries[] = {
    {"whole, mean", {2, 3, 5, EVERY_WIDTH}, .attributes = {.mean = true}},
    {"whole, factor", {3, 5, 3, 72}, .options = WITH_FACTOR},
    {"whole, many rows", {2, 43, 41, 13}, .attributes = {.mean = true}, WITH_FACTOR},
    {"whole, one pixel", {2, 1, 1, 24}, .attributes = {.mean = true}},
    {"lines, mean", {2, 3, 5, EVERY_WIDTH}, .attributes = {.rows = true, .columns = true, .mean = true}},
    {"lines, one pixel", {2, 1, 1, 13}, .attributes = {.rows = true, .columns = true, .mean = true}},
    {"rows, factor", {2, 5, 37, 33}, .attributes = {.rows = true}, WITH_FACTOR},
    {"columns, factor", {3, 35, 4, 24}, .attributes = {.columns = true}, WITH_FACTOR},
};

// These serve both kernels. The count is the largest offset.
static const Case samples[] = {
    {"3x3", {2, 3, 2, EVERY_WIDTH}, WINDOW(3, 1, 1), .count = 1},
    {"3x3, stride 2", {2, 19, 8, 33}, WINDOW(3, 2, 1), PADDED, 2},
    {"3x3, far", {2, 21, 5, 13}, WINDOW(3, 1, 1), .count = 12},
    {"3x3, all outside", {1, 3, 4, 8}, WINDOW(3, 1, 1), SATURATED, 60000},
    {"3x3, not moved", {2, 17, 4, 24}, WINDOW(3, 2, 1), .count = 0},
    {"3x3, whole offsets", {1, 18, 5, 7}, WINDOW(3, 1, 1), WITH_TIES, 3},
    {"3x3, one pixel", {3, 1, 1, 16}, WINDOW(3, 1, 1), .count = 1},
    {"3x3, offsets' gradient only", {2, 5, 4, 13}, WINDOW(3, 1, 1), NO_INPUT_GRADIENT, 2},
    {"1x1", {2, 5, 7, 13}, WINDOW(1, 1, 0), PADDED, 2},
    {"6x6, stride 2", {1, 10, 6, 3}, WINDOW(6, 2, 2), .count = 2},
    {"15x15, no padding", {1, 16, 15, 3}, WINDOW(15, 1, 0), PADDED, 2},
};

static const Case losses[] = {
    {"3 classes", {3, 96, 160, 3}, .count = 40},
    {"80 classes", {2, 64, 96, 80}, .count = 12},
    {"one class", {2, 96, 64, 1}, .count = 15},
    {"no targets", {2, 64, 96, 3}, .count = 0},
    {"one target, one cell", {1, 32, 32, 2}, .count = 1},
    {"collisions", {2, 96, 96, 3}, .options = CROWDED, .count = 60},
    {"padded heads, loss scale", {2, 96, 64, 2}, .options = PADDED | LOSS_SCALED, .count = 20},
    {"saturated", {1, 64, 96, 4}, .options = SATURATED, .count = 10},
    {"four levels", {2, 128, 192, 2}, .count = 30},
    {"darknet's boxes", {3, 96, 160, 3}, .options = DARKNET_BOXES, .count = 60},
    {"many targets", {5, 160, 160, 2}, .count = 700},
};

static const Case lessons[] = {
    {"80 classes", {2, 64, 96, 80}, .attributes = {.level = 1}},
    {"one class", {3, 96, 160, 1}, .attributes = {.level = 0}},
    {"one cell", {1, 32, 32, 2}, .attributes = {.level = 2}},
    {"darknet's boxes", {2, 64, 96, 3}, .attributes = {.level = 1}, .options = DARKNET_BOXES},
    {"little to trust", {2, 64, 96, 3}, .attributes = {.level = 1}, .options = SPARSE},
    {"padded heads, loss scale", {2, 96, 64, 2}, .attributes = {.level = 0}, .options = PADDED | LOSS_SCALED},
    {"saturated", {1, 64, 96, 4}, .attributes = {.level = 0}, .options = SATURATED},
    {"four levels", {2, 128, 192, 2}, .attributes = {.level = 3}},
};

// There are `channels` gammas, and that many weights for each row. The count is of the good steps so far.
static const Case steps[] = {
    {"SGD", {1, 1, 7, 48}, .options = 0},
    {"SGD, accumulated, clipped", {1, 1, 7, 16}, .options = ACCUMULATING | CLIPPED},
    {"SGD, sparsity after clipping", {1, 1, 3, 80}, .options = SPARSE | CLIPPED},
    {"SGD, many values", {1, 13, 11, 528}, .options = ACCUMULATING | SPARSE | CLIPPED},
    {"first batch of several", {1, 1, 7, 48}, .options = NOT_APPLIED | LOSS_SCALED},
    {"middle batch of several", {1, 1, 7, 48}, .options = NOT_APPLIED | ACCUMULATING},
    {"AdamW", {1, 1, 7, 48}, .options = WITH_ADAMW},
    {"AdamW, everything", {1, 7, 11, 272}, .options = WITH_ADAMW | ACCUMULATING | SPARSE | CLIPPED | LOSS_SCALED},
    {"loss scale stays", {1, 1, 7, 48}, .options = LOSS_SCALED | ACCUMULATING, .count = 3},
    {"loss scale doubles", {1, 1, 7, 48}, .options = LOSS_SCALED, .count = 9},
    {"not finite", {1, 1, 7, 48}, .options = NOT_FINITE | WITH_ADAMW, .count = 5},
    {"not finite, loss scale halves", {1, 13, 11, 144}, .options = NOT_FINITE | LOSS_SCALED, .count = 9},
};

static const Case detections[] = {
    {"best class", {3, 96, 160, 3}, .detect = {0.25f, 0.45f, false, 30000, 1000}},
    {"every class", {2, 96, 64, 3}, .detect = {0.001f, 0.6f, true, 30000, 1000}},
    {"80 classes", {1, 64, 96, 80}, .detect = {0.25f, 0.6f, true, 30000, 300}},
    {"one class, crowded", {2, 96, 96, 1}, .options = CROWDED, .detect = {0.01f, 0.3f, false, 30000, 300}},
    {"ties", {2, 96, 64, 4}, .options = WITH_TIES, .detect = {0.25f, 0.45f, false, 30000, 1000}},
    {"ties, too many candidates", {2, 96, 160, 3}, .options = WITH_TIES, .detect = {0.1f, 0.6f, true, 150, 300}},
    {"too many candidates", {2, 160, 160, 2}, .detect = {0.001f, 0.6f, true, 1100, 1200}},
    {"ties, over 1024", {2, 160, 160, 4}, .options = WITH_TIES, .detect = {0.25f, 0.45f, false, 30000, 1600}},
    {"ties, over 2048 of one score", {1, 160, 160, 6}, .options = WITH_TIES | CROWDED,
     .detect = {0.1f, 0.1f, true, 7000, 3000}},
    {"thousands of candidates", {1, 160, 224, 2}, .options = CROWDED, .detect = {1e-5f, 0.1f, true, 30000, 3000}},
    {"too many detections", {3, 96, 96, 2}, .detect = {0.01f, 0.6f, false, 30000, 7}},
    {"darknet's boxes", {2, 96, 64, 3}, .options = DARKNET_BOXES, .detect = {0.25f, 0.45f, true, 30000, 1000}},
    {"nothing passes", {2, 64, 96, 3}, .detect = {0.9f, 0.45f, false, 30000, 100}},
    {"four levels, padded heads", {2, 128, 64, 2}, .options = PADDED, .detect = {0.1f, 0.45f, true, 30000, 300}},
};

// The count is of tiles.
static const Case compositions[] = {
    {"fill", {2, 5, 7, 3}, .count = 0},
    {"letterbox", {4, 37, 45, 3}, .count = 1},
    {"letterbox, recoloured", {4, 64, 96, 3}, .options = RECOLOURED, .count = 1},
    {"one column", {2, 9, 1, 3}, .count = 1},
    {"mosaic, mirrored", {2, 33, 47, 3}, .count = 4},
    {"one image, warped", {4, 33, 47, 3}, .options = WARPED, .count = 1},
    {"mosaic, warped", {5, 64, 64, 3}, .options = WARPED, .count = 4},
    {"mosaic, warped, recoloured", {4, 31, 301, 3}, .options = WARPED | RECOLOURED, .count = 4},
    {"perspective", {4, 47, 61, 3}, .options = WARPED | IN_PERSPECTIVE, .count = 4},
    {"mixup", {3, 41, 53, 3}, .options = WARPED | MIXED, .count = 4},
    {"everything", {4, 64, 64, 3}, .options = WARPED | IN_PERSPECTIVE | MIXED | RECOLOURED, .count = 3},
};

#define CASES(array) {array, COUNT_OF(array)}

static const Family families[] = {
    {"pixels", OP_PIXELS, prepare_pixels, {CASES(pixels)}},
    {"conv", OP_CONV, prepare_conv, {CASES(convs), CASES(activated_convs)}},
    {"integer_conv", OP_CONV, prepare_integers, {CASES(integer_convs)}},
    {"requantize", OP_REQUANTIZE, prepare_integers, {CASES(requantizations)}},
    {"conv_input_gradient", OP_CONV_INPUT_GRADIENT, prepare_conv_input_gradient, {CASES(convs)}},
    {"conv_weight_gradient", OP_CONV_WEIGHT_GRADIENT, prepare_conv_weight_gradient,
     {CASES(convs), CASES(frozen_convs)}},
    {"depthwise", OP_DEPTHWISE, prepare_conv, {CASES(depthwise_convs)}},
    {"depthwise_input_gradient", OP_DEPTHWISE_INPUT_GRADIENT, prepare_conv_input_gradient, {CASES(depthwise_convs)}},
    {"depthwise_weight_gradient", OP_DEPTHWISE_WEIGHT_GRADIENT, prepare_conv_weight_gradient,
     {CASES(depthwise_convs), CASES(frozen_convs)}},
    {"batchnorm", OP_BATCHNORM, prepare_batchnorm, {CASES(norms)}},
    {"batchnorm_gradient", OP_BATCHNORM_GRADIENT, prepare_batchnorm_gradient, {CASES(norm_gradients)}},
    {"activation", OP_ACTIVATION, prepare_activation, {CASES(activations)}},
    {"activation_gradient", OP_ACTIVATION_GRADIENT, prepare_activation_gradient, {CASES(activations)}},
    {"add", OP_ADD, prepare_add, {CASES(adds)}},
    {"maxpool", OP_MAXPOOL, prepare_maxpool, {CASES(pools), CASES(byte_pools)}},
    {"maxpool_gradient", OP_MAXPOOL_GRADIENT, prepare_maxpool_gradient, {CASES(pools)}},
    {"upsample", OP_UPSAMPLE, prepare_upsample, {CASES(upsamples), CASES(byte_upsamples)}},
    {"upsample_gradient", OP_UPSAMPLE_GRADIENT, prepare_upsample_gradient, {CASES(upsamples)}},
    {"reduce", OP_REDUCE, prepare_reduce, {CASES(summaries)}},
    {"broadcast", OP_BROADCAST, prepare_broadcast, {CASES(summaries)}},
    {"sample", OP_SAMPLE, prepare_sample, {CASES(samples)}},
    {"sample_gradient", OP_SAMPLE_GRADIENT, prepare_sample_gradient, {CASES(samples)}},
    {"loss", OP_LOSS, prepare_loss, {CASES(losses)}},
    {"distill", OP_DISTILL, prepare_distill, {CASES(lessons)}},
    {"optimize", OP_OPTIMIZE, prepare_optimize, {CASES(steps)}},
    {"detect", OP_DETECT, prepare_detect, {CASES(detections)}},
    {"compose", OP_KIND_COUNT, NULL, {CASES(compositions)}},
};
// clang-format on

const Family *family_at(int index) {
    return index < COUNT_OF(families) ? &families[index] : NULL;
}
