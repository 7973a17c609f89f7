// What a newcomer types by mistake, and what the program answers.
#include "tests/support/results.h"
#include "tests/support/toy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void wrong_words_are_explained(void **state) {
    (void)state;
    expect_failure(RUN_ESPALIER("check", "my", "orchard"), 2,
                   "check takes DATA, and was given more; a name with spaces");
    expect_failure(RUN_ESPALIER("slim", "--epohcs", "3"), 2, "unknown option --epohcs; did you mean --epochs?");
    expect_failure(RUN_ESPALIER("slim", "--img", "320"), 2, "unknown option --img\n");
    assert_contains(RUN_ESPALIER("--help").out, "/dev/video0");
}

static void a_model_that_is_not_there_is_pointed_to(void **state) {
    (void)state;
    expect_failure(RUN_ESPALIER("eval", toy_data(), toy_data()), 1, "a run's model is its best.safetensors");
    expect_failure(RUN_ESPALIER("eval", scratch_path("yolov5n.pt"), toy_data()), 1, "yolov5/releases/tag/v7.0");
    expect_failure(RUN_ESPALIER("eval", scratch_path("best.safetensors"), toy_data()), 1, "No such file or directory");
}

static void a_goal_that_nothing_would_follow_is_refused(void **state) {
    (void)state;
    const char *out = scratch_path("goal");
    expect_failure(RUN_ESPALIER("train", toy_cfg(), toy_data(), "--out", out, "--speedup", "2"), 2,
                   "train removes no channels, and --speedup only steers --sparsity auto");
    assert_int_equal(RUN_ESPALIER("train", toy_cfg(), toy_data(), "--out", out, "--ratio", "0.2", "--sparsity", "auto",
                                  "--epochs", "1")
                         .status,
                     0);
}

static void a_run_says_which_defaults_make_it_long(void **state) {
    (void)state;
    Outcome outcome =
        RUN_ESPALIER("slim", toy_cfg(), toy_data(), "--out", scratch_path("run"), "--epochs", "3", "--size", "64");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "Starting from scratch");
    assert_contains(outcome.err, "at 64 pixels; the time left is for one stage");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_words_are_explained),
        cmocka_unit_test(a_model_that_is_not_there_is_pointed_to),
        cmocka_unit_test(a_goal_that_nothing_would_follow_is_refused),
        cmocka_unit_test(a_run_says_which_defaults_make_it_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
