// The reference back end's backward kernels against central differences of its forward ones, in f64.
// The fast kernels are then held to the reference by tests/test_kernels.c.
#include "base/memory.h"
#include "jobs/selftest/cases.h"
#include "nn/backend/reference/reference.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

// A forward call, whose objective is the sum of its output times each of the backward call's incoming gradients.
typedef struct Probe {
    Trial trial;
    View dy[MOST_SUMMED_GRADIENTS], held[MOST_LEVELS];
    int dy_count;
    Trial scratch; // owns what is not the forward call's
    double (*objective)(struct Probe *probe);
} Probe;

static double weighted_output(Probe *probe) {
    reference_call(&probe->trial.context, &probe->trial.call);
    View y = probe->trial.call.outputs[0];
    double sum = 0;
    for (int i = 0; i < probe->dy_count; i++)
        for (size_t row = 0; row < shape_rows(y.shape); row++)
            for (int channel = 0; channel < y.shape.channels; channel++)
                sum += view_get(y, row, channel) * view_get(probe->dy[i], row, channel);
    return sum;
}

static Probe probe_of(OpKind kind, Preparer *prepare, Case entry, int dy_count) {
    Trial blank = {.precision = TYPE_F64, .multiple = 1, .slices = 0xFFFF, .random = random_stream(1, kind)};
    Probe probe = {.trial = blank, .scratch = blank, .dy_count = dy_count, .objective = weighted_output};
    probe.trial.call = (Call){.kind = kind, .attributes = entry.attributes};
    probe.scratch.random = random_stream(2, kind);
    prepare(&probe.trial, &entry);
    for (int i = 0; i < dy_count; i++)
        probe.dy[i] = trial_input(&probe.scratch, probe.trial.call.outputs[0].shape, TYPE_F64, 1);
    reference_call(&probe.trial.context, &probe.trial.call);
    return probe;
}

static void probe_free(Probe *probe) {
    trial_free(&probe->trial);
    trial_free(&probe->scratch);
}

static View new_like(Probe *probe, View view) {
    return trial_output(&probe->scratch, view.shape, view.type)->view;
}

// The backward call, with the forward one's attributes and parameters, and a dx.
static Call backward_of(Probe *probe, OpKind kind, const View *inputs, int count) {
    Call call = probe->trial.call;
    call.kind = kind;
    call.input_count = count;
    for (int i = 0; i < count; i++)
        call.inputs[i] = inputs[i];
    call.output_count = 1;
    call.outputs[0] = new_like(probe, probe->trial.call.inputs[0]);
    return call;
}

// Returns how many of the gradients were far from zero.
static int assert_gradient(Probe *probe, View values, View gradient) {
    int large = 0;
    for (size_t row = 0; row < shape_rows(values.shape); row++)
        for (int channel = 0; channel < values.shape.channels; channel++) {
            double start = view_get(values, row, channel), at[2], objective[2];
            for (int side = 0; side < 2; side++) {
                view_set(values, row, channel, start + (side ? 2e-6 : -2e-6));
                at[side] = view_get(values, row, channel); // parameters are rounded to f32
                objective[side] = probe->objective(probe);
            }
            view_set(values, row, channel, start);
            double expected = (objective[1] - objective[0]) / (at[1] - at[0]),
                   actual = view_get(gradient, row, channel);
            if (!(fabs(actual - expected) <= 1e-5 * fabs(expected) + 1e-6))
                fail_msg("row %zu, channel %d: %.9g, but differences give %.9g", row, channel, actual, expected);
            large += fabs(expected) > 1e-3;
        }
    assert_true(large > 0);
    return large;
}

static void assert_input_gradient(Probe *probe, const Call *backward) {
    reference_call(&probe->trial.context, backward);
    assert_gradient(probe, probe->trial.call.inputs[0], backward->outputs[0]);
}

static void assert_parameter_gradient(Probe *probe, Call backward, int parameter, size_t count) {
    backward.gradients[parameter] = trial_memory(&probe->scratch, count * sizeof(float));
    reference_call(&probe->trial.context, &backward);
    assert_gradient(probe, view_of_array(backward.parameters[parameter], count, TYPE_F32),
                    view_of_array(backward.gradients[parameter], count, TYPE_F32));
}

static void assert_convolution(OpKind kind, OpKind input_kind, OpKind weight_kind, int filters, int inputs_of_each) {
    static const int windows[][3] = {{1, 1, 0}, {3, 1, 1}, {3, 2, 1}, {3, 2, 0}, {6, 2, 2}};
    for (int i = 0; i < COUNT_OF(windows); i++) {
        Attributes window = {.size = windows[i][0], .stride = windows[i][1], .pad = windows[i][2]};
        Probe probe = probe_of(kind, prepare_conv, (Case){"", {2, 7, 6, 3}, window, WITH_BIAS, .count = filters}, 1);
        Call input = backward_of(&probe, input_kind, probe.dy, 1);
        assert_input_gradient(&probe, &input);
        Call weight = backward_of(&probe, weight_kind, (View[]){probe.dy[0], probe.trial.call.inputs[0]}, 2);
        assert_parameter_gradient(&probe, weight, CONV_WEIGHT, filters * window.size * window.size * inputs_of_each);
        assert_parameter_gradient(&probe, weight, CONV_BIAS, filters);
        probe_free(&probe);
    }
}

static void convolution(void **state) {
    (void)state;
    assert_convolution(OP_CONV, OP_CONV_INPUT_GRADIENT, OP_CONV_WEIGHT_GRADIENT, 4, 3);
    assert_convolution(OP_DEPTHWISE, OP_DEPTHWISE_INPUT_GRADIENT, OP_DEPTHWISE_WEIGHT_GRADIENT, 3, 1);
}

// The inputs of a backward call that sums gradients: x, perhaps the saved statistics, and each dy.
static Call summing_backward_of(Probe *probe, OpKind kind) {
    View inputs[MOST_OPERANDS] = {probe->trial.call.inputs[0], probe->trial.call.outputs[1]};
    int count = probe->trial.call.output_count;
    for (int i = 0; i < probe->dy_count; i++)
        inputs[count++] = probe->dy[i];
    return backward_of(probe, kind, inputs, count);
}

static void batch_normalisation(void **state) {
    (void)state;
    for (Activation activation = 0; activation < ACTIVATION_COUNT; activation++)
        for (int batch = 0; batch < 2; batch++) {
            Attributes attributes = {.activation = activation, .batch_statistics = batch, .epsilon = 1e-3f};
            Case entry = {"", {2, 3, 5, 4}, attributes, .options = WITH_RESIDUAL};
            Probe probe = probe_of(OP_BATCHNORM, prepare_batchnorm, entry, 1 + (int)activation % MOST_SUMMED_GRADIENTS);
            Call backward = summing_backward_of(&probe, OP_BATCHNORM_GRADIENT);
            assert_input_gradient(&probe, &backward);
            for (int parameter = NORM_GAMMA; batch && parameter <= NORM_BETA; parameter++)
                assert_parameter_gradient(&probe, backward, parameter, 4);
            probe_free(&probe);
        }
}

static void activations(void **state) {
    (void)state;
    for (Activation activation = 0; activation < ACTIVATION_COUNT; activation++) {
        Case entry = {"", {2, 3, 5, 4}, {.activation = activation}, .options = WITH_BIAS};
        Probe probe = probe_of(OP_ACTIVATION, prepare_activation, entry, 2);
        Call backward = summing_backward_of(&probe, OP_ACTIVATION_GRADIENT);
        assert_input_gradient(&probe, &backward);
        probe_free(&probe);
    }
}

static void max_pooling(void **state) {
    (void)state;
    static const Attributes windows[] = {{.size = 5, .stride = 1, .pad = 2}, {.size = 3, .stride = 2, .pad = 1}};
    for (int i = 0; i < COUNT_OF(windows); i++) {
        Probe probe =
            probe_of(OP_MAXPOOL, prepare_maxpool, (Case){"", {2, 7, 6, 3}, windows[i], .options = WITH_WINNER}, 1);
        Call backward = backward_of(&probe, OP_MAXPOOL_GRADIENT, (View[]){probe.dy[0], probe.trial.call.outputs[1]}, 2);
        assert_input_gradient(&probe, &backward);
        probe_free(&probe);
    }
}

static void upsampling(void **state) {
    (void)state;
    Probe probe = probe_of(OP_UPSAMPLE, prepare_upsample, (Case){"", {2, 3, 4, 3}, .attributes = {.stride = 2}}, 1);
    Call backward = backward_of(&probe, OP_UPSAMPLE_GRADIENT, probe.dy, 1);
    assert_input_gradient(&probe, &backward);
    probe_free(&probe);
}

static void summaries(void **state) {
    (void)state;
    for (int kind = 0; kind < 8; kind++) {
        Case entry = {"", {2, 3, 4, 3}, .attributes = {.rows = kind & 1, .columns = kind & 2, .mean = kind & 4}};
        Probe probe = probe_of(OP_REDUCE, prepare_reduce, entry, 1);
        Call backward = backward_of(&probe, OP_BROADCAST, probe.dy, 1);
        assert_input_gradient(&probe, &backward);
        probe_free(&probe);

        entry.options = WITH_FACTOR;
        probe = probe_of(OP_BROADCAST, prepare_broadcast, entry, 1);
        backward = backward_of(&probe, OP_REDUCE, (View[]){probe.dy[0], probe.trial.call.inputs[1]}, 2);
        assert_input_gradient(&probe, &backward);
        probe_free(&probe);
    }
}

static void sampling(void **state) {
    (void)state;
    for (int stride = 1; stride <= 2; stride++) {
        Case entry = {"", {2, 5, 4, 3}, {.size = 3, .stride = stride, .pad = 1}, .count = 2};
        Probe probe = probe_of(OP_SAMPLE, prepare_sample, entry, 1);
        View x = probe.trial.call.inputs[0], offsets = probe.trial.call.inputs[1];
        Call backward = backward_of(&probe, OP_SAMPLE_GRADIENT, (View[]){probe.dy[0], x, offsets}, 3);
        backward.outputs[backward.output_count++] = backward.outputs[0];
        backward.outputs[0] = new_like(&probe, offsets);
        reference_call(&probe.trial.context, &backward);
        assert_gradient(&probe, offsets, backward.outputs[0]);
        assert_gradient(&probe, x, backward.outputs[1]);
        probe_free(&probe);
    }
}

static double scaled_loss(Probe *probe) {
    Totals *totals = probe->trial.context.totals;
    *totals = (Totals){.loss_scale = totals->loss_scale};
    reference_loss_holding(&probe->trial.context, &probe->trial.call, probe->held);
    return (totals->losses[0] + totals->losses[1] + totals->losses[2]) * probe->held[0].shape.batch *
           totals->loss_scale;
}

static View copy_of(Probe *probe, View view) {
    View copy = trial_input(&probe->scratch, view.shape, view.type, 1);
    double *values = view_read(view);
    view_write(copy, values);
    free(values);
    return copy;
}

static void loss(void **state) {
    (void)state;
    static const Case entries[] = {{"", {2, 32, 64, 2}, .count = 10},
                                   {"", {2, 64, 32, 1}, .options = CROWDED | PADDED, .count = 8},
                                   {"", {2, 64, 64, 2}, .options = DARKNET_BOXES, .count = 20}};
    for (int i = 0; i < COUNT_OF(entries); i++) {
        Probe probe = probe_of(OP_LOSS, prepare_loss, entries[i], 0);
        View gradients[MOST_LEVELS];
        int levels = probe.trial.context.heads.level_count, large = 0;
        for (int level = 0; level < levels; level++) {
            probe.held[level] = copy_of(&probe, probe.trial.call.inputs[level]);
            gradients[level] = copy_of(&probe, probe.trial.call.outputs[level]);
        }
        probe.objective = scaled_loss;
        for (int level = 0; level < levels; level++)
            large += assert_gradient(&probe, probe.trial.call.inputs[level], gradients[level]);
        assert_true(large > 100);
        probe_free(&probe);
    }
}

static double distillation_loss(Probe *probe) {
    return reference_distill_holding(&probe->trial.context, &probe->trial.call, probe->held[0]);
}

static void distillation(void **state) {
    (void)state;
    static const Case entries[] = {{"", {2, 32, 64, 2}, {.level = 1}, .options = PADDED | LOSS_SCALED},
                                   {"", {2, 128, 96, 3}, {.level = 2}, .options = SPARSE},
                                   {"", {2, 32, 64, 2}, {.level = 1}, .options = DARKNET_BOXES}};
    for (int i = 0; i < COUNT_OF(entries); i++) {
        Probe probe = probe_of(OP_DISTILL, prepare_distill, entries[i], 0);
        Call *call = &probe.trial.call;
        call->inputs[DISTILL_GRADIENT] = trial_input(&probe.scratch, call->outputs[0].shape, TYPE_F64, 0);
        probe.held[0] = copy_of(&probe, call->inputs[DISTILL_HEAD]);
        probe.objective = distillation_loss;
        distillation_loss(&probe);
        assert_true(assert_gradient(&probe, call->inputs[DISTILL_HEAD], copy_of(&probe, call->outputs[0])) > 10);
        probe_free(&probe);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolution),  cmocka_unit_test(batch_normalisation),
        cmocka_unit_test(activations),  cmocka_unit_test(max_pooling),
        cmocka_unit_test(upsampling),   cmocka_unit_test(loss),
        cmocka_unit_test(summaries),    cmocka_unit_test(sampling),
        cmocka_unit_test(distillation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
