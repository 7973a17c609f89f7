// Every CPU kernel and a whole small detector, for each instruction set and precision, against the reference back end.
// An argument picks cases, as in `build/tests/test_kernels batchnorm:`.
#include "jobs/selftest/selftest.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static const char *filter;

static void check_instruction_sets(Type precision, int threads) {
    int failed = 0;
    for (const char *const *name = cpu_instruction_sets(); *name; name++) {
        Error error;
        Device *device = cpu_open(threads, *name, &error);
        if (!device) {
            fail_msg("%s", error.message);
            return;
        }
        assert_true(device->supports(device, TYPE_F32));
        if (device->supports(device, precision)) {
            Tally tally = selftest_run(&(KernelTest){device, precision, 1, filter}, NULL, NULL);
            print_message("%s, %s: %d passed, %d failed\n", device->name, type_name(precision), tally.passed,
                          tally.failed);
            assert_true(tally.passed + tally.failed > 0);
            failed += tally.failed;
        }
        device->close(device);
    }
    assert_int_equal(failed, 0);
}

static void f32_on_one_thread(void **state) {
    (void)state;
    check_instruction_sets(TYPE_F32, 1);
}

static void f32_on_three_threads(void **state) {
    (void)state;
    check_instruction_sets(TYPE_F32, 3);
}

static void bf16_on_one_thread(void **state) {
    (void)state;
    check_instruction_sets(TYPE_BF16, 1);
}

static void bf16_on_three_threads(void **state) {
    (void)state;
    check_instruction_sets(TYPE_BF16, 3);
}

int main(int argument_count, char **arguments) {
    filter = argument_count > 1 ? arguments[1] : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(f32_on_one_thread),
        cmocka_unit_test(f32_on_three_threads),
        cmocka_unit_test(bf16_on_one_thread),
        cmocka_unit_test(bf16_on_three_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
