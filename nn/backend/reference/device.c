#include "base/log.h"
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

#include <stdint.h>
#include <string.h>

enum { ALIGNMENT = 256 };

struct Program {
    Context context;
    Call *calls;
    int count;
};

void reference_call(const Context *context, const Call *call) {
    static ReferenceKernel *const kernels[OP_KIND_COUNT] = {
        [OP_PIXELS] = reference_pixels,
        [OP_CONV] = reference_conv,
        [OP_CONV_INPUT_GRADIENT] = reference_conv_input_gradient,
        [OP_CONV_WEIGHT_GRADIENT] = reference_conv_weight_gradient,
        [OP_REQUANTIZE] = reference_requantize,
        [OP_DEPTHWISE] = reference_conv,
        [OP_DEPTHWISE_INPUT_GRADIENT] = reference_conv_input_gradient,
        [OP_DEPTHWISE_WEIGHT_GRADIENT] = reference_conv_weight_gradient,
        [OP_BATCHNORM] = reference_batchnorm,
        [OP_BATCHNORM_GRADIENT] = reference_batchnorm_gradient,
        [OP_ACTIVATION] = reference_activation,
        [OP_ACTIVATION_GRADIENT] = reference_activation_gradient,
        [OP_ADD] = reference_add,
        [OP_CONCAT] = reference_concat,
        [OP_SPLIT] = reference_split,
        [OP_MAXPOOL] = reference_maxpool,
        [OP_MAXPOOL_GRADIENT] = reference_maxpool_gradient,
        [OP_UPSAMPLE] = reference_upsample,
        [OP_UPSAMPLE_GRADIENT] = reference_upsample_gradient,
        [OP_REDUCE] = reference_reduce,
        [OP_BROADCAST] = reference_broadcast,
        [OP_SAMPLE] = reference_sample,
        [OP_SAMPLE_GRADIENT] = reference_sample_gradient,
        [OP_LOSS] = reference_loss,
        [OP_DISTILL] = reference_distill,
        [OP_OPTIMIZE] = reference_optimize,
        [OP_DETECT] = reference_detect,
    };
    kernels[call->kind](context, call);
}

static bool supports(const Device *device, Type precision) {
    (void)device;
    return precision != TYPE_U8;
}

static bool takes_row_stride(OpKind kind) {
    (void)kind;
    return true;
}

static size_t free_bytes(Device *device) {
    (void)device;
    return SIZE_MAX;
}

static void *allocate_zeroed(Device *device, size_t size, Error *error) {
    (void)device;
    void *memory = NULL;
    if (posix_memalign(&memory, ALIGNMENT, GREATER(size, 1)))
        return FAIL_NULL(error, "cannot allocate %zu bytes; use a smaller batch or size", size);
    return memset(memory, 0, size);
}

static void release(Device *device, void *memory) {
    (void)device;
    free(memory);
}

static bool copy(Device *device, void *target, const void *source, size_t size, Error *error) {
    (void)device, (void)error;
    if (size)
        memcpy(target, source, size);
    return true;
}

static bool finish_work(Device *device, Error *error) {
    (void)device, (void)error;
    return true;
}

static bool compose(Device *device, const Composition *compositions, View pixels, Error *error) {
    (void)device, (void)error;
    reference_compose(compositions, pixels);
    return true;
}

static Program *compile(Device *device, const Context *context, const Call *calls, int count, Error *error) {
    (void)device, (void)error;
    Program *program = NEW(Program, 1);
    *program = (Program){*context, duplicate(calls, count, sizeof *calls), count};
    return program;
}

static bool load_weights(Program *program, Error *error) {
    (void)program, (void)error;
    return true;
}

static bool run(Program *program, double *seconds, Error *error) {
    (void)error;
    for (int i = 0; i < program->count; i++) {
        double start = clock_seconds();
        reference_call(&program->context, &program->calls[i]);
        if (seconds)
            seconds[i] += clock_seconds() - start;
    }
    return true;
}

static void free_program(Program *program) {
    if (program)
        free(program->calls);
    free(program);
}

static void close_device(Device *device) {
    free(device);
}

Device *reference_open(void) {
    Device *device = NEW(Device, 1);
    *device = (Device){
        .name = "reference",
        .precision = TYPE_F64,
        .channel_multiple = 1,
        .inference_batch = 1,
        .conv_activates = true,
        .takes_integers = true,
        .largest_weight = 127,
        .supports = supports,
        .takes_row_stride = takes_row_stride,
        .free_bytes = free_bytes,
        .allocate = allocate_zeroed,
        .release = release,
        .upload = copy,
        .download = copy,
        .wait = finish_work,
        .compose = compose,
        .compile = compile,
        .load_weights = load_weights,
        .run = run,
        .free_program = free_program,
        .close = close_device,
    };
    return device;
}
