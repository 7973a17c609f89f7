// The whole job, end to end, on a toy.
#include "base/files.h"
#include "base/memory.h"
#include "jobs/report.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"
#include "tests/support/toy.h"
#include "train/sparsity.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Error error;

static double field(const json_t *result, const char *variant, const char *name) {
    const json_t *value = json_object_get(json_object_get(result, variant), name);
    assert_true(json_is_number(value));
    return json_number_value(value);
}

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void the_command_prunes_a_working_detector(void **state) {
    (void)state;
    const char *recipe =
        scratch_text("quick.cfg", "[optimizer]\nrate=0.05\nnominal_batch=8\n[schedule]\nwarmup_batches=0\n"
                                  "[loss]\nobject=50\nclass=5\n[augment]\nmosaic=0\nscale=0.1\n");
    Outcome outcome = RUN_ESPALIER("slim", toy_cfg(), toy_data(), "--recipe", recipe, "--epochs", "80", "--batch", "8",
                                   "--threads", "1", "--json", "--out", scratch_path("<b>run"));
    assert_contains(outcome.err, "finetune  20/20");
    assert_int_equal(outcome.status, 0);
    json_t *result = json_loads(outcome.out, 0, NULL);
    assert_float_equal(field(result, "pruned", "channels") / field(result, "dense", "channels"), 0.9, 0.01);
    assert_true(field(result, "pruned", "parameters") < field(result, "dense", "parameters"));
    assert_true(field(result, "pruned", "latency_ms") > 0);
    assert_true(field(result, "pruned", "map50") > 0.7);
    assert_float_equal(field(result, "cut", "map50"), field(result, "sparse", "map50"), 0.1);

    // Sparsity brought the channels that were cut to zero, and spared the rest.
    const char *const names[] = {"<b>run/dense.safetensors", "<b>run/sparse.safetensors", "<b>run/pruned.safetensors"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        Model *model = model_read(scratch_path(names[i]), &error);
        assert_non_null(model);
        assert_float_equal(sparsity_share(model), i == 1 ? 0.1 : 0, 0.01);
        assert_non_null(model->split);
        model_free(model);
    }
    json_t *again =
        json_loads(RUN_ESPALIER("eval", scratch_path(names[2]), toy_data(), "--threads", "1", "--json").out, 0, NULL);
    assert_float_equal(json_number_value(json_object_get(again, "map50_95")), field(result, "pruned", "map50_95"),
                       1e-6);
    json_decref(again);
    json_decref(result);

    outcome =
        RUN_ESPALIER("slim", toy_cfg(), toy_data(), "--resume", "--threads", "1", "--out", scratch_path("<b>run"));
    assert_int_equal(occurrences(outcome.err, "had finished"), STAGE_COUNT);
    assert_contains(outcome.out, "mAP50-95");
}

static bool slim_toy(const RunRequest *request, int steps) {
    Run run;
    Slimming slimming;
    toy_open(&run, request, steps);
    bool ok = slim(&run, &slimming, &error);
    slimming_free(&slimming);
    toy_close(&run);
    return ok;
}

static void every_stage_resumes_to_the_same_bytes(void **state) {
    (void)state;
    RunRequest request = toy_request("whole", slim_outputs);
    request.recipe.epochs = 8;
    request.recipe.score = SCORE_GAMMA; // scoring on data would add steps to those counted below
    request.recipe.sparsity = SPARSITY_AUTO;
    assert_true(slim_toy(&request, -1));
    request.folder = scratch_path("broken");
    // With 4 batches an epoch: in the third dense epoch, the second sparse one, and the second of fine-tuning.
    const int steps[STAGE_COUNT] = {10, 15, 11};
    const char *const reached[STAGE_COUNT] = {"broken/dense", "broken/sparse", "broken/finetune"};
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        assert_false(folder_exists(scratch_path(reached[stage])));
        assert_false(slim_toy(&request, steps[stage]));
        assert_string_equal(error.message, "power cut");
        assert_true(folder_exists(scratch_path(reached[stage])));
        request.resume = true;
    }
    assert_true(slim_toy(&request, -1));
    const char *const names[] = {"dense.safetensors", "sparse.safetensors", "pruned.safetensors",
                                 "finetune/last.safetensors"};
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_true(same_bytes("whole", "broken", names[i]));
}

static void the_report_stands_alone_and_keeps_text_as_text(void **state) {
    (void)state;
    const char *data = scratch_path("<script>&data");
    assert_int_equal(rename(toy_data(), data), 0);
    Outcome outcome = RUN_ESPALIER("slim", toy_cfg(), data, "--epochs", "3", "--out", scratch_path("short"));
    assert_int_equal(outcome.status, 0);
    char *page = file_read_text(scratch_path("short/" REPORT_FILE), 64 << 20, &error);
    assert_non_null(page);
    assert_contains(page, "&lt;script&gt;&amp;data");
    assert_null(strstr(page, "<script"));
    assert_true(occurrences(page, "src=\"") > 20);
    assert_int_equal(occurrences(page, "src=\"data:image/"), occurrences(page, "src=\""));
    const char *const figures[] = {"short/figures/loss.png", "short/figures/gammas-2.svg",
                                   "short/figures/channels-2.png"};
    for (int i = 0; i < COUNT_OF(figures); i++)
        assert_true(file_exists(scratch_path(figures[i])));
    free(page);
}

static void impossible_jobs_are_refused_at_once(void **state) {
    (void)state;
    const char *const cases[][3] = {{"--ratio", "0.99", "most"}, {"--epochs", "2", "at least 3 epochs"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Outcome outcome =
            RUN_ESPALIER("slim", toy_cfg(), toy_data(), cases[i][0], cases[i][1], "--out", scratch_path("no"));
        assert_int_equal(outcome.status, 1);
        assert_contains(outcome.err, cases[i][2]);
        assert_false(folder_exists(scratch_path("no")));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_command_prunes_a_working_detector),
        cmocka_unit_test(every_stage_resumes_to_the_same_bytes),
        cmocka_unit_test(the_report_stands_alone_and_keeps_text_as_text),
        cmocka_unit_test(impossible_jobs_are_refused_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
