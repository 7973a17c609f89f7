#include "tests/support/engines.h"
#include "tests/support/results.h"
#include "tests/support/scratch.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#define BENCH(...) RUN_ESPALIER("bench", "cfg/yolov5n.cfg", "--classes", "2", "--threads", "1", __VA_ARGS__)

static const json_t *kind_named(const json_t *result, const char *name) {
    const json_t *kinds = json_object_get(result, "kinds");
    for (size_t i = 0; i < json_array_size(kinds); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(kinds, i), "kind")), name) == 0)
            return json_array_get(kinds, i);
    return NULL;
}

static void training_times_whole_steps(void **state) {
    (void)state;
    Outcome outcome = BENCH("--mode", "train", "--size", "64", "--batch", "3", "--steps", "2", "--profile", "--json");
    assert_int_equal(outcome.status, 0);
    assert_null(strstr(outcome.err, "left out"));
    json_t *result = json_loads(outcome.out, 0, NULL);
    assert_true(number_in(result, "steps") == 2);
    assert_true(fabs(number_in(result, "images_per_second") * number_in(result, "median_ms") - 3000) < 1);
    assert_true(number_in(result, "peak_memory_mb") > 35); // five stores of 1.77 million values
    assert_true(number_in(kind_named(result, "batchnorm gradient"), "calls") == 57);
    assert_true(number_in(kind_named(result, "loss"), "ms") > 0);
    assert_true(number_in(kind_named(result, "optimize"), "ms") > 0);
    assert_true(number_in(kind_named(result, "conv"), "gflops_per_second") > 0);
    json_decref(result);
}

static void floors_follow_from_the_peaks(void **state) {
    (void)state;
    Outcome outcome =
        BENCH("--size", "64", "--steps", "1", "--device", "cpu", "--precision", "f32", "--profile", "--json");
    json_t *result = json_loads(outcome.out, 0, NULL), *peaks = json_object_get(result, "peaks"), *call;
    double floor_ms = 0, arithmetic_ms = 0;
    size_t index;
    json_array_foreach(json_object_get(result, "calls"), index, call) {
        double arithmetic = number_in(call, "ms") * number_in(call, "gflops_per_second") / number_in(peaks, "f32");
        double memory = number_in(call, "ms") * number_in(call, "gb_per_second") / number_in(peaks, "gb_per_second");
        assert_true(fabs(fmax(arithmetic, memory) / number_in(call, "floor_ms") - 1) < 1e-3);
        floor_ms += number_in(call, "floor_ms");
        arithmetic_ms += arithmetic;
    }
    assert_true(fabs(floor_ms / number_in(result, "floor_ms") - 1) < 1e-3);
    assert_true(fabs(arithmetic_ms / number_in(result, "arithmetic_ms") - 1) < 1e-3);
    // No core does more, so the compiler has kept the loops.
    assert_true(number_in(peaks, "f32") < 1000 && number_in(peaks, "gb_per_second") < 1000);
    json_decref(result);
}

static void inference_is_the_default(void **state) {
    (void)state;
    Outcome outcome = BENCH("--size", "64", "--steps", "3", "--profile");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, "inference at 64 x 64, batch 1");
    assert_contains(outcome.out, "\ndetect ");
    assert_contains(outcome.out, "the arithmetic alone takes");
    assert_null(strstr(outcome.out, "batchnorm"));
    assert_null(strstr(outcome.out, "loss"));
}

static void wrong_sizes_are_refused(void **state) {
    (void)state;
    Outcome outcome = BENCH("--size", "100");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "96");
    outcome = BENCH("--mode", "train", "--size", "8192", "--batch", "4096");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "too many pixels");
    assert_int_equal(BENCH("--mode", "both").status, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_times_whole_steps),
        cmocka_unit_test(floors_follow_from_the_peaks),
        cmocka_unit_test(inference_is_the_default),
        cmocka_unit_test(wrong_sizes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
