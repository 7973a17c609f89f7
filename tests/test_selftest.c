// The self-test must be able to fail, even at its loosest tolerances: these devices are the reference with one fault
// each.
#include "base/memory.h"
#include "jobs/selftest/selftest.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"

#include <string.h>

static Device sound;
static void (*fault)(Context *context, Call *call);

static Program *compile_with_fault(Device *device, const Context *context, const Call *calls, int count, Error *error) {
    Context spoilt_context = *context;
    Call *spoilt = duplicate(calls, count, sizeof *calls);
    for (int i = 0; i < count; i++)
        fault(&spoilt_context, &spoilt[i]);
    Program *program = sound.compile(device, &spoilt_context, spoilt, count, error);
    free(spoilt);
    return program;
}

static Tally run_with(void (*spoil)(Context *, Call *), const char *filter) {
    Device *device = reference_open();
    sound = *device;
    fault = spoil;
    device->compile = compile_with_fault;
    Tally tally = selftest_run(&(KernelTest){device, TYPE_BF16, 1, filter}, NULL, NULL);
    device->close(device);
    return tally;
}

static void ignore_input_stride(Context *context, Call *call) {
    (void)context;
    call->inputs[0].stride = call->inputs[0].shape.channels;
}

static void write_one_more_channel(Context *context, Call *call) {
    (void)context;
    call->outputs[0].shape.channels++;
}

static void skip_last_image(Context *context, Call *call) {
    (void)context;
    call->outputs[0].shape.batch--;
}

static void forget_a_gradient(Context *context, Call *call) {
    (void)context;
    if (call->kind == OP_BATCHNORM_GRADIENT && call->input_count > 3)
        call->input_count--;
}

static void use_other_epsilon(Context *context, Call *call) {
    (void)context;
    call->attributes.epsilon = 1e-5f;
}

static void admit_anchors_at_the_limit(Context *context, Call *call) {
    (void)call;
    context->loss.anchor_ratio *= 1.00001f;
}

static void keep_one_more_candidate(Context *context, Call *call) {
    (void)call;
    context->detect.most_candidates++;
}

static void faults_are_caught(void **state) {
    (void)state;
    static const struct {
        void (*spoil)(Context *, Call *);
        const char *filter;
    } faults[] = {
        {ignore_input_stride, "conv: 3x3, no padding"},
        {write_one_more_channel, "pixels: blocks of 4"},
        {skip_last_image, "add: of 4"},
        {forget_a_gradient, "batchnorm_gradient: batch, frozen beta"},
        {forget_a_gradient, "network training"},
        {use_other_epsilon, "batchnorm: batch, many rows"},
        {admit_anchors_at_the_limit, "loss: many targets"},
        {keep_one_more_candidate, "detect: ties, too many"},
    };
    print_message("Each complaint below is about a fault that was put in on purpose.\n");
    for (int i = 0; i < COUNT_OF(faults); i++) {
        assert_true(run_with(faults[i].spoil, faults[i].filter).failed > 0);
    }
}

// The spy fails the test if any case breaks its limits.
static void cases_suit_a_fussy_device(void **state) {
    (void)state;
    Device *device = spy_open(true);
    Tally tally = selftest_run(&(KernelTest){device, TYPE_F16, device->channel_multiple, NULL}, NULL, NULL);
    device->close(device);
    assert_int_equal(tally.failed, 0);
    assert_true(tally.passed > 700);
}

static void the_command_counts_and_filters(void **state) {
    (void)state;
    Outcome outcome = RUN_ESPALIER("selftest", "--only", "network", "--threads", "1");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, "network training");
    assert_contains(outcome.out, "\n5 passed, 0 failed\n");
    outcome = RUN_ESPALIER("selftest", "--only", "optimize:", "--json");
    assert_contains(outcome.out, "optimize");
    assert_true(outcome.status == 0 && outcome.out[0] == '{' && !strstr(outcome.out, "network"));
    outcome = RUN_ESPALIER("selftest", "--only", "nothing like it");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "nothing like it");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_are_caught), cmocka_unit_test(cases_suit_a_fussy_device),
                                       cmocka_unit_test(the_command_counts_and_filters)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
