// Runs a trial on a device, through the back-end interface alone, and compares all of its memory with the reference's.
#include "base/memory.h"
#include "jobs/selftest/trial.h"
#include "nn/backend/reference/reference.h"

#include <stdint.h>
#include <string.h>

static size_t memory_size(const Trial *trial) {
    const Buffer *last = &trial->buffers[trial->buffer_count - 1];
    return last->address + last->size;
}

// Where `host` is in `memory`, which holds all the buffers end to end.
static void *relocate(const Trial *trial, const void *host, unsigned char *memory) {
    for (const Buffer *buffer = trial->buffers; buffer < trial->buffers + trial->buffer_count; buffer++) {
        size_t offset = (uintptr_t)host - (uintptr_t)buffer->bytes;
        if (offset < buffer->size)
            return memory + buffer->address + offset;
    }
    return NULL;
}

static Program *compile(Device *device, const Trial *trial, unsigned char *memory, Error *error) {
    Context context = trial->context;
    Call call = trial->call;
    context.totals = relocate(trial, context.totals, memory);
    for (int i = 0; i < STORE_COUNT; i++)
        context.stores[i] = relocate(trial, context.stores[i], memory);
    for (int i = 0; i < MOST_OPERANDS; i++) {
        call.inputs[i].data = relocate(trial, call.inputs[i].data, memory);
        call.outputs[i].data = relocate(trial, call.outputs[i].data, memory);
    }
    for (int i = 0; i < MOST_PARAMETERS; i++) {
        call.parameters[i] = relocate(trial, call.parameters[i], memory);
        call.gradients[i] = relocate(trial, call.gradients[i], memory);
    }
    return device->compile(device, &context, &call, 1, error);
}

static bool run_with(Device *device, Program *program, const Trial *trial, unsigned char *memory, Error *error) {
    for (const Buffer *buffer = trial->buffers; buffer < trial->buffers + trial->buffer_count; buffer++)
        if (!device->upload(device, memory + buffer->address, buffer->bytes, buffer->size, error))
            return false;
    return device->load_weights(program, error) && device->run(program, NULL, error);
}

static bool run_on_device(Device *device, const Trial *rehearsal, const Trial *trial, void *result, Error *error) {
    unsigned char *memory = device->allocate(device, memory_size(trial), error);
    if (!memory)
        return false;
    Program *program = compile(device, trial, memory, error);
    bool ran = program && run_with(device, program, rehearsal, memory, error) &&
               run_with(device, program, trial, memory, error) &&
               device->download(device, result, memory, memory_size(trial), error);
    if (program)
        device->free_program(program);
    device->release(device, memory);
    return ran;
}

static double root_mean_square(const double *values, size_t count) {
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += isfinite(values[i]) ? values[i] * values[i] : 0;
    return sqrt(squares / (double)GREATER(count, 1));
}

static bool compare(const Check *check, View result, Error *error) {
    size_t count = shape_count(result.shape), channels = result.shape.channels, wrong = 0;
    double *expected = view_read(check->view), *actual = view_read(result);
    double scale = fmax(check->scale, root_mean_square(expected, count));
    for (size_t i = 0; i < count; i++) {
        double allowed = check->tolerance * (fabs(expected[i]) + scale);
        bool near = isfinite(expected[i]) ? fabs(actual[i] - expected[i]) <= allowed : !isfinite(actual[i]);
        if (!near && wrong++ == 0)
            error_set(error, "row %zu, channel %zu is %.9g, not %.9g within %.2g", i / channels, i % channels,
                      actual[i], expected[i], allowed);
    }
    if (wrong)
        error_prefix(error, "%s has %zu of %zu values wrong", check->name, wrong, count);
    free(expected);
    free(actual);
    return !wrong;
}

// Each result that passes is replaced by the reference's, so that any byte that still differs is a stray write.
static bool compare_memory(const Trial *trial, unsigned char *memory, Error *error) {
    for (const Check *check = trial->checks; check < trial->checks + trial->check_count; check++) {
        View result = check->view;
        result.data = relocate(trial, result.data, memory);
        if (!compare(check, result, error))
            return false;
        size_t size = type_size(result.type), pitch = result.stride * size;
        for (size_t row = 0; row < shape_rows(result.shape); row++)
            memcpy((char *)result.data + row * pitch, (char *)check->view.data + row * pitch,
                   result.shape.channels * size);
    }
    for (int i = 0; i < trial->buffer_count; i++) {
        const Buffer *buffer = &trial->buffers[i];
        size_t place = 0;
        if (memcmp(memory + buffer->address, buffer->bytes, buffer->size) == 0)
            continue;
        while (memory[buffer->address + place] == buffer->bytes[place])
            place++;
        return FAIL(error, "byte %td of buffer %d is %d, not %d: a stray write, or a wrong count",
                    (ptrdiff_t)place - GUARD_SIZE, i, memory[buffer->address + place], buffer->bytes[place]);
    }
    return true;
}

// Only the first `count` detections of an image mean anything, so the others are left out of the comparison.
static void ignore_unused_detections(Trial *trial, unsigned char *memory) {
    int most = trial->context.detect.most_detections;
    const int *counts = trial->call.outputs[1].data;
    Detection *detections = trial->call.outputs[0].data;
    for (int image = 0; image < trial->call.inputs[0].shape.batch; image++) {
        Detection *unused = detections + (size_t)image * most + counts[image];
        if (counts[image] < most)
            memcpy(relocate(trial, unused, memory), unused, (most - counts[image]) * sizeof *unused);
    }
}

bool trial_run(Device *device, const Trial *rehearsal, Trial *trial, Error *error) {
    unsigned char *memory = allocate(memory_size(trial), 1);
    bool passed = run_on_device(device, rehearsal, trial, memory, error);
    if (passed) {
        reference_call(&trial->context, &trial->call);
        if (trial->call.kind == OP_DETECT)
            ignore_unused_detections(trial, memory);
        passed = compare_memory(trial, memory, error);
    }
    free(memory);
    return passed;
}
