// An engine that runs some or all convolutions in int8 gives nearly what it gives in floating point.
#include "base/memory.h"
#include "base/random.h"
#include "jobs/selftest/selftest.h"
#include "nn/backend/cpu/cpu.h"
#include "tests/support/engines.h"

#include <math.h>

static EngineOptions options_for(const Model *model, Type precision) {
    EngineOptions options = selftest_options(PURPOSE_HEADS, precision);
    options.height = 4 * graph_largest_stride(&model->graph);
    options.width = 6 * graph_largest_stride(&model->graph);
    return options;
}

static void measure_input(Model *model, Engine *engine, int watched, int node) {
    Error error;
    Shape shape = engine_watched_shape(engine, watched);
    float *values = NEW(float, shape_count(shape));
    Spread *spreads = NEW(Spread, shape.channels);
    require(engine_read_watched(engine, watched, values, NULL, &error), &error);
    for (size_t i = 0; i < shape_count(shape); i++) {
        Spread *spread = &spreads[i % shape.channels];
        *spread = (Spread){fminf(spread->low, values[i]), fmaxf(spread->high, values[i]),
                           spread->mean + values[i] / (float)shape_rows(shape)};
    }
    model_set_spreads(model, node, spreads);
    free(values);
    free(spreads);
}

// Marks each convolution with a chance of `share`, calibrated on the very input that it is then tried on.
static void calibrate(Model *model, double share, int seed) {
    Random random = random_stream(seed, 0);
    int *nodes = NULL, *watched = NULL, count = 0;
    EngineOptions options = options_for(model, TYPE_F32);
    for (int i = 0; i < model->graph.node_count; i++)
        if (node_may_be_int8(&model->graph.nodes[i]) && random_uniform(&random, 0, 1) < share) {
            APPEND(nodes, count, i);
            APPEND(watched, options.watched_count, model->graph.nodes[i].inputs[0]);
        }
    options.watched = watched;
    options.skipped_passes = PASS_PAD;
    Error error;
    Device *device = cpu_open(1, NULL, &error);
    Engine *engine = engine_create(device, model, &options, &error);
    require(engine && selftest_feed(engine, model, &options, 1, &error) && engine_run(engine, &error), &error);
    for (int i = 0; i < count; i++)
        measure_input(model, engine, i, nodes[i]);
    engine_free(engine);
    device->close(device);
    free(nodes);
    free(watched);
}

static Readings heads_of(Device *device, const Model *model, unsigned skipped_passes) {
    Error error;
    Readings readings;
    EngineOptions options = options_for(model, device->precision);
    options.skipped_passes = skipped_passes;
    require(readings_take(device, model, &options, &readings, &error), &error);
    device->close(device);
    return readings;
}

static void assert_near(Readings actual, const Readings *expected, double tolerance) {
    Error error;
    require(readings_agree(&actual, expected, tolerance, &error), &error);
    readings_free(&actual);
}

static int spied_count_of(OpKind kind, bool integer) {
    int count = 0;
    for (const Call *call = spied_calls(); !call->attributes.precise; call++)
        count += call->kind == kind && call_is_integer(call) == integer;
    return count;
}

static void yolov5_stays_in_bytes_from_the_pixels_to_the_heads(void **state) {
    (void)state;
    Error error;
    Model *model = pruned_model();
    Readings expected = heads_of(reference_open(), model, 0);
    calibrate(model, 1, 0);
    Readings rounded = heads_of(spy_open(false), model, 0);
    assert_true(spied_count_of(OP_CONV, true) > 10);
    assert_int_equal(spied_count_of(OP_CONV, false) + spied_count_of(OP_REQUANTIZE, false), 0);
    assert_false(readings_agree(&rounded, &expected, 1e-4, &error));
    assert_near(rounded, &expected, 0.03);
    for (unsigned pass = 1; pass < PASS_ALL; pass *= 2)
        assert_near(heads_of(cpu_open(2, NULL, &error), model, pass), &expected, 0.05);
    for (const char *const *set = cpu_instruction_sets(); *set; set++)
        assert_near(heads_of(cpu_open(2, *set, &error), model, 0), &expected, 0.05);
    readings_free(&expected);
    model_free(model);
}

static void any_mix_of_int8_and_float_layers_works(void **state) {
    (void)state;
    Error error;
    for (int seed = 0; seed < 80; seed++) {
        Model *model = seed < 6 ? pruned_model() : seed < 10 ? selftest_blocks_model(&error) : tangled_model(seed);
        Readings expected = heads_of(cpu_open(1, "baseline", &error), model, 0);
        calibrate(model, seed % 2 ? 0.6 : 0.95, seed);
        assert_near(heads_of(cpu_open(1, NULL, &error), model, seed % 5 ? 0 : PASS_ALIAS), &expected, 0.06);
        readings_free(&expected);
        model_free(model);
    }
}

// A set below the processor's best does without VNNI, unless it is told otherwise.
static void vnni_works_in_each_set_that_can_have_it(void **state) {
    (void)state;
    Error error;
    for (const char *const *set = cpu_instruction_sets(); *set; set++) {
        Cpu *cpu = (Cpu *)cpu_open(1, *set, &error);
        if (cpu->device.takes_integers && cpu_has_byte_dot(cpu->kernels)) {
            cpu->byte_dot = true;
            cpu->device.largest_weight = 127;
            Tally tally = selftest_run(&(KernelTest){&cpu->device, TYPE_F32, 1, "integer_conv"}, NULL, NULL);
            assert_true(tally.passed > 50);
            assert_int_equal(tally.failed, 0);
        }
        cpu->device.close(&cpu->device);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(yolov5_stays_in_bytes_from_the_pixels_to_the_heads),
        cmocka_unit_test(any_mix_of_int8_and_float_layers_works),
        cmocka_unit_test(vnni_works_in_each_set_that_can_have_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
