// The prune command, on a small synthetic orchard.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "prune/prune.h"
#include "tests/support/results.h"
#include "tests/support/small_model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const char *data, *dense;
static Error error;

static int make_inputs(void **state) {
    (void)state;
    data = scratch_path("orchard");
    dense = scratch_path("dense.safetensors");
    assert_int_equal(RUN_ESPALIER("synth", data, "--count", "8", "--size", "256").status, 0);
    Model *model = model_of_text("[net]\nsize=64\n[conv]\nname=stem\nfilters=16\nsize=3\nstride=8\n"
                                 "[conv]\nname=last\nfilters=24\nsize=3\n[yolo]\nanchors=4,16, 8,30\n",
                                 2, 0);
    for (int i = 0; i < 2; i++) {
        free(model->class_names[i]);
        model->class_names[i] = text_copy(i ? "trunk" : "person");
    }
    assert_true(model_write(model, dense, &error));
    model_free(model);
    return 0;
}

static void prune_reports_what_it_wrote(void **state) {
    (void)state;
    const char *out = scratch_path("new/pruned.safetensors");
    Outcome outcome = RUN_ESPALIER("prune", dense, "--out", out, "--score", "gamma", "--json");
    assert_contains(outcome.err, "still in use");
    json_t *result = result_of(outcome), *info = result_of(RUN_ESPALIER("info", out, "--json"));
    assert_int_equal(figure(result, "before", "channels"), 40);
    assert_int_equal(figure(result, "after", "channels"), 36);
    assert_int_equal(figure(result, "after", "parameters"), 12 * 27 + 24 * 12 * 9 + 2 * 36 + 14 * 25);
    assert_true(figure(result, "after", "gflops") == figure(info, NULL, "gflops"));
    size_t bytes;
    free(file_read(out, 1 << 20, &bytes, &error));
    assert_int_equal(figure(result, "after", "bytes"), bytes);
    json_decref(result);
    json_decref(info);
}

static void data_brings_scores_and_new_statistics(void **state) {
    (void)state;
    const char *out = scratch_path("calibrated.safetensors"), *ratios[] = {"0", "0.25"};
    for (int i = 0; i < COUNT_OF(ratios); i++) {
        Outcome outcome =
            RUN_ESPALIER("prune", dense, "--out", out, "--ratio", ratios[i], "--data", data, "--overwrite");
        assert_int_equal(outcome.status, 0);
        assert_contains(outcome.out, "mAP50-95");
        Model *model = model_read(out, &error);
        assert_int_equal(values_named(model, "last.bn.running_var")[0] != 1, i);
        model_free(model);
    }
}

static void every_score_reaches_the_goal_in_rounds(void **state) {
    (void)state;
    const char *const scores[] = {"gamma", "magnitude", "taylor", "share"}, *out = scratch_path("scored.safetensors");
    for (int i = 0; i < COUNT_OF(scores); i++) {
        json_t *result = result_of(RUN_ESPALIER("prune", dense, "--out", out, "--flops", "0.5", "--rounds", "2",
                                                "--score", scores[i], "--data", data, "--overwrite", "--json"));
        assert_true(figure(result, "after", "gflops") <= 0.5 * figure(result, "before", "gflops"));
        assert_true(figure(result, "after", "latency_ms") > 0);
        json_t *info = result_of(RUN_ESPALIER("info", scratch_path("scored.cfg"), "--classes", "2", "--json"));
        assert_int_equal(figure(info, NULL, "parameters"), figure(result, "after", "parameters"));
        json_decref(info);
        json_decref(result);
    }
}

// Timings vary, so what is checked is that a measured table covers the model and comes back from its file.
static void a_latency_table_is_measured_and_kept(void **state) {
    (void)state;
    Model *model = model_read(dense, &error);
    Device *device = cpu_open(1, NULL, &error);
    Latencies measured, read;
    Goal goal = {.kind = GOAL_SPEEDUP, .value = 1}, again = goal;
    const char *path = scratch_path("latency.cfg");
    assert_true(prune_settle_goal(&goal, device, TYPE_F32, model, path, &measured, &error));
    assert_true(prune_settle_goal(&again, device, TYPE_F32, model, path, &read, &error));
    assert_true(goal.reference > 0 && goal.reference == again.reference);
    assert_true(latencies_are_of(&read, device, TYPE_F32) && !latencies_are_of(&read, device, TYPE_BF16));
    latencies_free(&read);
    model->size *= 2;
    assert_false(latencies_read(path, model, &read, &error));
    assert_contains(error.message, "measured at size 64");
    latencies_free(&read);
    latencies_free(&measured);
    device->close(device);
    model_free(model);
}

static void a_sweep_plots_and_writes_no_model(void **state) {
    (void)state;
    const char *plot = scratch_path("sweep.svg");
    json_t *result = result_of(RUN_ESPALIER("prune", dense, "--sweep", "--data", data, "--out", plot, "--json"));
    json_t *cuts = json_object_get(result, "cuts");
    assert_int_equal(json_array_size(cuts), 9);
    for (int i = 1; i < 9; i++)
        assert_true(figure(json_array_get(cuts, i), NULL, "gflops") <=
                    (1.001 - 0.1 * i) * figure(json_array_get(cuts, 0), NULL, "gflops"));
    assert_true(file_exists(plot));
    json_decref(result);
}

static void assert_refused(Outcome outcome, int status, const char *cause) {
    assert_int_equal(outcome.status, status);
    assert_contains(outcome.err, cause);
    assert_string_equal(outcome.out, "");
}

static void mistakes_are_refused(void **state) {
    (void)state;
    const char *out = scratch_path("refused.safetensors"), *inside = scratch_path("orchard/plot.png");
    assert_refused(RUN_ESPALIER("prune", dense), 2, "--out");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", scratch_path("pruned.onnx")), 2, "'espalier export'");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--ratio", "10"), 2, "from 0 to 1");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--ratio", "1"), 1,
                   "the most that can be reached is --ratio 0.95");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--size", "60"), 1, "use 56 or 64");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--ratio", "0.1", "--flops", "0.5"), 2, "two goals");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--score", "taylor"), 2, "--data");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--sweep", "--data", data), 2, ".png");
    const char *table = scratch_path("./refused.cfg");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--latency", table), 2, "--speedup");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--latency", table, "--speedup", "1", "--overwrite"), 1,
                   "both the latency table");
    assert_refused(RUN_ESPALIER("prune", dense, "--sweep", "--data", data, "--flops", "0.5"), 2, "leave out --flops");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", dense), 1, "--overwrite");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", data), 1, "is a folder");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", inside, "--data", data), 1, "inside the data set");
    assert_false(file_exists(out) || file_exists(inside));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prune_reports_what_it_wrote),
        cmocka_unit_test(data_brings_scores_and_new_statistics),
        cmocka_unit_test(every_score_reaches_the_goal_in_rounds),
        cmocka_unit_test(a_latency_table_is_measured_and_kept),
        cmocka_unit_test(a_sweep_plots_and_writes_no_model),
        cmocka_unit_test(mistakes_are_refused),
    };
    return cmocka_run_group_tests(tests, make_inputs, NULL);
}
