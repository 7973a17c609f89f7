// What the table of op cases does not reach in the CPU back end: each way to convolve, on tensors large enough to be
// cut into bands and shared among many threads.
#include "base/memory.h"
#include "base/random.h"
#include "jobs/selftest/selftest.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    Shape x;
    int filters, size, stride, pad;
} Layer;

// NULL only for oneDNN in a build without it.
static Device *open_with(const char *method, int threads, const char *instruction_set) {
    Error error;
    setenv("ESPALIER_CONVOLUTION", method, 1);
    Device *device = cpu_open(threads, instruction_set, &error);
    unsetenv("ESPALIER_CONVOLUTION");
    require(device || strcmp(method, "onednn") == 0, &error);
    return device;
}

static void each_method_passes_the_table(void **state) {
    (void)state;
    static const char *const methods[] = {"direct", "winograd", "onednn", "openblas"};
    for (int method = 0; method < COUNT_OF(methods); method++)
        for (const char *const *set = cpu_instruction_sets(); *set && (method < 2 || set == cpu_instruction_sets());
             set++) {
            Device *device = open_with(methods[method], 2, *set);
            for (Type type = TYPE_F32; device && type <= TYPE_BF16; type++) {
                Tally tally = selftest_run(&(KernelTest){device, type, 1, "conv"}, NULL, NULL);
                assert_true(tally.passed > 200);
                assert_int_equal(tally.failed, 0);
            }
            if (device)
                device->close(device);
        }
}

// Small whole numbers make every sum exact in f32, so all methods must agree in every bit.
static View whole_numbers(Random *random, Shape shape, Type type) {
    View view = {allocate(shape_count(shape), type_size(type)), shape, shape.channels, type};
    for (size_t i = 0; i < shape_count(shape); i++)
        type_store(type, view.data, i, random_below(random, 5) - 2);
    return view;
}

// Closes the device.
static void run_calls(Device *device, const Call *calls, int count) {
    Error error;
    Program *program = device->compile(device, &(Context){0}, calls, count, &error);
    require(program && device->load_weights(program, &error) && device->run(program, NULL, &error), &error);
    device->free_program(program);
    device->close(device);
}

// Gives y, dx and the weights' gradient.
static void convolve(Device *device, const Layer *layer, Type type, View results[3]) {
    Random random = random_stream(1, 0);
    Shape shape = {layer->x.batch, (layer->x.height + 2 * layer->pad - layer->size) / layer->stride + 1,
                   (layer->x.width + 2 * layer->pad - layer->size) / layer->stride + 1, layer->filters};
    View x = whole_numbers(&random, layer->x, type), dy = whole_numbers(&random, shape, type);
    View weights =
        whole_numbers(&random, (Shape){layer->filters, layer->size, layer->size, layer->x.channels}, TYPE_F32);
    results[0] = whole_numbers(&random, shape, type);
    results[1] = whole_numbers(&random, x.shape, type);
    results[2] = whole_numbers(&random, weights.shape, TYPE_F32);
    Attributes window = {.size = layer->size, .stride = layer->stride, .pad = layer->pad};
    Call calls[] = {{OP_CONV, "y", window, 1, 1, {x}, {results[0]}, {weights.data}, {NULL}},
                    {OP_CONV_INPUT_GRADIENT, "dx", window, 1, 1, {dy}, {results[1]}, {weights.data}, {NULL}},
                    {OP_CONV_WEIGHT_GRADIENT, "dw", window, 2, 0, {dy, x}, {{0}}, {weights.data}, {results[2].data}}};
    run_calls(device, calls, COUNT_OF(calls));
    free(x.data);
    free(dy.data);
    free(weights.data);
}

static void compare_with_openblas(const Layer *layer, Type type) {
    static const int threads[] = {1, 2, 4, 7, 12};
    View expected[3], found[3];
    convolve(open_with("openblas", 1, NULL), layer, type, expected);
    const char *const *set = cpu_instruction_sets();
    for (int i = 0; i < COUNT_OF(threads); i++) {
        convolve(open_with("direct", threads[i], i % 2 && set[1] ? *++set : NULL), layer, type, found);
        for (int result = 0; result < 3; result++) {
            for (size_t at = 0; at < shape_count(found[result].shape); at++)
                if (type_load(found[result].type, found[result].data, at) !=
                    type_load(found[result].type, expected[result].data, at))
                    fail_msg("%d filters, %d threads: result %d differs at %zu", layer->filters, threads[i], result,
                             at);
            free(found[result].data);
        }
    }
    for (int result = 0; result < 3; result++)
        free(expected[result].data);
}

static void bands_and_threads_change_nothing(void **state) {
    (void)state;
    static const Layer layers[] = {
        {{3, 61, 83, 12}, 16, 3, 1, 1}, {{2, 75, 91, 18}, 33, 3, 2, 1}, {{5, 33, 41, 64}, 24, 1, 1, 0},
        {{1, 6, 5, 130}, 256, 3, 1, 1}, {{2, 5, 4, 256}, 512, 1, 1, 0}, {{37, 3, 2, 260}, 40, 3, 2, 1},
        {{2, 3, 700, 7}, 9, 5, 1, 2},   {{2, 50, 47, 6}, 20, 2, 3, 0},  {{1, 9, 1, 4}, 5, 3, 2, 2},
    };
    for (int i = 0; i < COUNT_OF(layers); i++) {
        compare_with_openblas(&layers[i], TYPE_F32);
        compare_with_openblas(&layers[i], TYPE_BF16);
    }
}

// Not exact even on whole numbers, whose sums here reach thousands; a misplaced value would be out by 1 or more.
static void winograd_agrees_in_any_blocks(void **state) {
    (void)state;
    static const Layer layers[] = {
        {{3, 37, 43, 12}, 16, 3, 1, 1}, {{2, 45, 58, 18}, 33, 3, 2, 1}, {{1, 6, 5, 130}, 128, 3, 1, 1},
        {{9, 3, 2, 140}, 40, 3, 2, 1},  {{1, 24, 24, 3}, 70, 3, 2, 1},  {{1, 1, 150, 7}, 9, 3, 1, 1},
        {{1, 9, 1, 4}, 5, 3, 2, 1},     {{1, 4, 7, 192}, 192, 3, 2, 1},
    };
    static const int threads[] = {1, 2, 7, 12};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        View expected[3], found[3];
        convolve(open_with("openblas", 1, NULL), &layers[i], TYPE_F32, expected);
        int turn = i;
        for (const char *const *set = cpu_instruction_sets(); *set; set++) {
            convolve(open_with("winograd", threads[turn++ % COUNT_OF(threads)], *set), &layers[i], TYPE_F32, found);
            for (int result = 0; result < 3; result++) {
                const float *values = found[result].data, *truths = expected[result].data;
                for (size_t at = 0; at < shape_count(found[result].shape); at++)
                    if (!(fabsf(values[at] - truths[at]) < 0.005f))
                        fail_msg("layer %d, %s: result %d is %g at %zu, not %g", i, *set, result, values[at], at,
                                 truths[at]);
                free(found[result].data);
            }
        }
        for (int result = 0; result < 3; result++)
            free(expected[result].data);
    }
}

// The filters pass each channel's middle pixel on.
static void winograd_adds_the_residual_last(void **state) {
    (void)state;
    enum { CHANNELS = 21, WIDER = 30 };
    Random random = random_stream(2, 0);
    Shape shape = {2, 7, 9, CHANNELS};
    View x = whole_numbers(&random, shape, TYPE_F32), y = whole_numbers(&random, shape, TYPE_F32);
    View residual = whole_numbers(&random, (Shape){2, 7, 9, WIDER}, TYPE_F32);
    residual.shape = shape;
    float weights[CHANNELS][9][CHANNELS] = {0}, bias[CHANNELS];
    for (int i = 0; i < CHANNELS; i++) {
        weights[i][4][i] = 1;
        bias[i] = (float)(i % 3);
    }
    Attributes window = {.size = 3, .stride = 1, .pad = 1, .activation = ACTIVATION_RELU};
    Call call = {OP_CONV, "y", window, 2, 1, {x, residual}, {y}, {weights[0][0], bias}, {NULL}};
    for (const char *const *set = cpu_instruction_sets(); *set; set++) {
        memset(y.data, 0, shape_count(shape) * sizeof(float));
        run_calls(open_with("winograd", 2, *set), &call, 1);
        for (size_t at = 0; at < shape_count(shape); at++) {
            float expected = fmaxf(((float *)x.data)[at] + bias[at % CHANNELS], 0) +
                             ((float *)residual.data)[at / CHANNELS * WIDER + at % CHANNELS];
            assert_true(fabsf(((float *)y.data)[at] - expected) < 1e-4f);
        }
    }
    free(x.data);
    free(y.data);
    free(residual.data);
}

static void the_environment_holds_the_instruction_set(void **state) {
    (void)state;
    setenv("ESPALIER_INSTRUCTIONS", "baseline", 1);
    Device *device = open_with("", 1, NULL);
    assert_non_null(device);
    assert_contains(device->name, "baseline, OpenBLAS");
    assert_string_equal(getenv("DNNL_MAX_CPU_ISA"), "SSE41");
    device->close(device);
    unsetenv("ESPALIER_INSTRUCTIONS");
    unsetenv("DNNL_MAX_CPU_ISA");
}

static void denormals_are_flushed_only_inside(void **state) {
    (void)state;
    float values[64], sums[64];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = FLT_MIN / 8;
    View x = {values, {1, 1, COUNT_OF(values), 1}, 1, TYPE_F32}, y = {sums, x.shape, 1, TYPE_F32};
    Call call = {.kind = OP_ADD, .name = "sum", .input_count = 2, .output_count = 1, .inputs = {x, x}, .outputs = {y}};
    Error error;
    Device *device = open_with("", 3, NULL);
    Program *program = device->compile(device, &(Context){0}, &call, 1, &error);
    require(program && device->run(program, NULL, &error), &error);
    for (int i = 0; i < COUNT_OF(sums); i++)
        assert_true(sums[i] == 0);
    volatile float tiny = values[0];
    assert_true(tiny + tiny > 0);
    device->free_program(program);
    device->close(device);
}

static void wrong_requests_are_refused(void **state) {
    (void)state;
    Error error;
    assert_null(cpu_open(1, "mmx", &error));
    assert_contains(error.message, cpu_instruction_sets()[0]);
    setenv("ESPALIER_CONVOLUTION", "fourier", 1);
    assert_null(cpu_open(1, NULL, &error));
    assert_contains(error.message, "ESPALIER_CONVOLUTION is \"fourier\"");
    Device *device = open_with("", 1, NULL);
    assert_null(device->allocate(device, SIZE_MAX - 8, &error));
    assert_contains(error.message, "not enough memory");
    device->close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_method_passes_the_table),
        cmocka_unit_test(bands_and_threads_change_nothing),
        cmocka_unit_test(winograd_agrees_in_any_blocks),
        cmocka_unit_test(winograd_adds_the_residual_last),
        cmocka_unit_test(the_environment_holds_the_instruction_set),
        cmocka_unit_test(denormals_are_flushed_only_inside),
        cmocka_unit_test(wrong_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
