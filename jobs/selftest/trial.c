#include "jobs/selftest/trial.h"

#include "base/memory.h"
#include "nn/backend/reference/reference.h"

#include <assert.h>
#include <string.h>

static void *add_buffer(Trial *trial, size_t size, int guard) {
    assert(trial->buffer_count < MOST_BUFFERS);
    Buffer *buffer = &trial->buffers[trial->buffer_count++];
    buffer->size = ROUND_UP(size, GUARD_SIZE) + 2 * GUARD_SIZE;
    buffer->address = buffer == trial->buffers ? 0 : buffer[-1].address + buffer[-1].size;
    buffer->bytes = memset(allocate(buffer->size, 1), guard, buffer->size);
    return buffer->bytes + GUARD_SIZE;
}

static View add_tensor(Trial *trial, Shape shape, Type type, int guard) {
    int index = trial->tensor_count++;
    bool slice = trial->slices >> index & 1;
    int before = slice ? (1 + 2 * index) * trial->multiple : 0, after = slice ? (2 + index % 3) * trial->multiple : 0;
    int stride = before + shape.channels + after;
    char *memory = add_buffer(trial, shape_rows(shape) * stride * type_size(type), guard);
    return (View){memory + before * type_size(type), shape, stride, type};
}

void trial_keep_dense(Trial *trial) {
    trial->slices &= ~(1U << trial->tensor_count);
}

View trial_input(Trial *trial, Shape shape, Type type, double spread) {
    View view = trial->call.inputs[trial->call.input_count++] = add_tensor(trial, shape, type, NOT_A_NUMBER);
    double least = type == TYPE_U8 ? 0 : -spread;
    for (size_t row = 0; row < shape_rows(shape); row++)
        for (int channel = 0; channel < shape.channels; channel++)
            view_set(view, row, channel, random_uniform(&trial->random, least, spread));
    return view;
}

Check *trial_output(Trial *trial, Shape shape, Type type) {
    static const char *const names[] = {"output 0", "output 1", "output 2", "output 3", "output 4"};
    int index = trial->call.output_count++;
    assert(index < COUNT_OF(names));
    View view = trial->call.outputs[index] = add_tensor(trial, shape, type, UNTOUCHED);
    for (size_t row = 0; row < shape_rows(shape); row++)
        memset((char *)view.data + row * view.stride * type_size(type), NOT_A_NUMBER, shape.channels * type_size(type));
    return trial_check(trial, names[index], view);
}

void *trial_memory(Trial *trial, size_t size) {
    return memset(add_buffer(trial, size, UNTOUCHED), 0, size);
}

void *trial_input_bytes(Trial *trial, size_t size) {
    return (trial->call.inputs[trial->call.input_count++] = view_of_array(trial_memory(trial, size), size, TYPE_U8))
        .data;
}

void *trial_output_bytes(Trial *trial, size_t size) {
    return (trial->call.outputs[trial->call.output_count++] = view_of_array(trial_memory(trial, size), size, TYPE_U8))
        .data;
}

void trial_parameters(Trial *trial, const size_t sizes[MOST_PARAMETERS]) {
    Context *context = &trial->context;
    size_t offsets[MOST_PARAMETERS];
    context->value_count = PARAMETER_ALIGNMENT; // as if another layer came first
    for (int i = 0; i < MOST_PARAMETERS; i++) {
        offsets[i] = context->value_count;
        context->value_count += ROUND_UP(sizes[i], PARAMETER_ALIGNMENT);
    }
    context->stores[STORE_VALUES] = trial_memory(trial, context->value_count * sizeof(float));
    for (int i = 0; i < MOST_PARAMETERS; i++)
        trial->call.parameters[i] = sizes[i] ? context->stores[STORE_VALUES] + offsets[i] : NULL;

    OpKind kind = trial->call.kind;
    if (kind != OP_CONV_WEIGHT_GRADIENT && kind != OP_DEPTHWISE_WEIGHT_GRADIENT &&
        !trial->call.attributes.batch_statistics)
        return;
    context->stores[STORE_GRADIENTS] = trial_memory(trial, context->value_count * sizeof(float));
    for (int group = 0; group < TRAINED_GROUPS; group++)
        context->group_ends[group] = context->value_count;
}

Check *trial_gradient(Trial *trial, int parameter, size_t count) {
    float *const *stores = trial->context.stores;
    float *gradient = stores[STORE_GRADIENTS] + (trial->call.parameters[parameter] - stores[STORE_VALUES]);
    trial->call.gradients[parameter] = memset(gradient, NOT_A_NUMBER, count * sizeof *gradient);
    return trial_check(trial, parameter ? "the second parameter's gradient" : "the first parameter's gradient",
                       view_of_array(gradient, count, TYPE_F32));
}

Check *trial_check(Trial *trial, const char *name, View view) {
    assert(trial->check_count < MOST_CHECKS);
    trial->checks[trial->check_count] = (Check){name, view, tolerance_of(view.type), 0};
    return &trial->checks[trial->check_count++];
}

void trial_fill(Trial *trial, float *values, size_t count, Type type, double low, double high) {
    for (size_t i = 0; i < count; i++) {
        double room = 0; // for one value of any type
        type_store(type, &room, 0, random_uniform(&trial->random, low, high));
        values[i] = (float)type_load(type, &room, 0);
    }
}

Type trial_type(const Trial *trial, const Case *entry) {
    return entry->options & IN_BYTES ? TYPE_U8 : trial->precision;
}

Shape trial_widen(const Trial *trial, Shape shape) {
    shape.channels = ROUND_UP(shape.channels, trial->multiple);
    return shape;
}

View view_of_array(void *values, size_t count, Type type) {
    return (View){values, {1, 1, 1, (int)count}, (int)count, type};
}

// One unit in the last place of the short types. Otherwise, what sums and fast exponentials in f32 lose.
double tolerance_of(Type type) {
    return type == TYPE_U8 ? 0 : type == TYPE_BF16 ? 0x1p-7 : type == TYPE_F16 ? 0x1p-10 : 1e-5;
}

void trial_free(Trial *trial) {
    for (int i = 0; i < trial->buffer_count; i++)
        free(trial->buffers[i].bytes);
}
