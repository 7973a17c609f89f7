// The whole job, end to end, on a toy.
#include "base/files.h"
#include "base/memory.h"
#include "jobs/report.h"
#include "nn/formats/model_file.h"
#include "prune/prune.h"
#include "tests/support/scratch.h"
#include "tests/support/toy.h"
#include "train/sparsity.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define QUICK_RECIPE                                                                                                   \
    "[optimizer]\nrate=0.05\nnominal_batch=8\n[schedule]\nwarmup_batches=0\n"                                          \
    "[loss]\nobject=50\nclass=5\n[augment]\nmosaic=0\nscale=0.1\n"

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
    const char *recipe = scratch_text("quick.cfg", QUICK_RECIPE);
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

static json_t *result_of(Outcome outcome) {
    if (outcome.status != 0)
        fail_msg("%s", outcome.err);
    return json_loads(outcome.out, 0, NULL);
}

#define SLIM(folder, ...)                                                                                              \
    RUN_ESPALIER("slim", toy_cfg(), toy_data(), "--threads", "1", "--json", "--out", scratch_path(folder), __VA_ARGS__)

static double flops_share(const char *name, const json_t *result) {
    Model *model = model_read(scratch_path(name), &error);
    assert_non_null(model);
    double share = model_summary(model, TOY_SIZE).gflops / field(result, "dense", "gflops");
    model_free(model);
    return share;
}

static void rounds_reach_the_goal_in_even_steps(void **state) {
    (void)state;
    json_t *result = result_of(SLIM("rounds", "--epochs", "8", "--flops", "0.49", "--rounds", "2"));
    assert_float_equal(flops_share("rounds/sparse/cut.safetensors", result), 0.62, 0.08);
    assert_float_equal(flops_share("rounds/pruned.safetensors", result), 0.41, 0.08);
    json_decref(result);

    // An old round's cut, if it stayed, would be taken for the new run's.
    result = result_of(SLIM("rounds", "--epochs", "3", "--flops", "0.9", "--overwrite"));
    assert_float_equal(flops_share("rounds/pruned.safetensors", result), 0.8, 0.1);
    assert_false(file_exists(scratch_path("rounds/sparse-2/cut.safetensors")));
    json_decref(result);
}

// Of another machine, so that nothing is timed. Half of its time is fixed, and each filter takes as long as any other.
static const char *write_table(void) {
    Cfg *cfg = cfg_read(toy_cfg(), &error);
    Model *model = model_build(cfg, 2, NULL, &error);
    Latencies table = {.device = "a robot", .size = TOY_SIZE};
    for (const Node *node = model->graph.nodes; node != model->graph.nodes + model->graph.node_count; node++) {
        if (node->kind != OP_CONV)
            continue;
        NodeLatency own = {.lanes = 1, .terms = {0, 0, 1, 0}};
        latency_key(node, own.key);
        APPEND(table.nodes, table.count, own);
        table.fixed += (float)model->graph.tensors[node->outputs[0]].shape.channels;
    }
    const char *path = scratch_path("robot.cfg");
    assert_true(latencies_write(&table, path, &error));
    latencies_free(&table);
    model_free(model);
    cfg_free(cfg);
    return path;
}

static void a_search_goes_on_as_far_as_the_table_allows(void **state) {
    (void)state;
    Outcome outcome = SLIM("search", "--epochs", "3", "--max-drop", "1", "--latency", write_table());
    json_t *result = result_of(outcome);
    assert_int_equal(occurrences(outcome.err, "which is allowed"), 2); // a third round would need twice the speed
    assert_true(field(result, "pruned", "channels") < 0.3 * field(result, "dense", "channels"));
    // Channels are plotted though the bottleneck has gone.
    char *cfg = file_read_text(scratch_path("search/pruned.cfg"), 1 << 20, &error);
    assert_contains(cfg, "=0\n");
    free(cfg);
    assert_true(file_exists(scratch_path("search/figures/channels-2.png")));

    json_t *again = result_of(SLIM("search", "--resume"));
    assert_true(field(again, "pruned", "parameters") == field(result, "pruned", "parameters"));
    json_decref(again);
    json_decref(result);
}

static void a_search_keeps_the_last_model_within_the_drop(void **state) {
    (void)state;
    // Fine-tuning at so low a rate repairs nothing.
    const char *recipe = scratch_text("drop.cfg", QUICK_RECIPE "[finetune]\nshare=0.02\nrate_factor=0.0001\n");
    Outcome outcome = SLIM("drop", "--recipe", recipe, "--epochs", "60", "--batch", "8", "--sparsity", "0",
                           "--max-drop", "0.01", "--latency", write_table());
    json_t *result = result_of(outcome);
    assert_true(field(result, "dense", "map50") > 0.3);
    assert_true(field(result, "pruned", "map50") >= field(result, "dense", "map50") - 0.01);
    assert_true(occurrences(outcome.err, "which is allowed") < occurrences(outcome.err, "times the speed,"));
    json_decref(result);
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
        cmocka_unit_test(rounds_reach_the_goal_in_even_steps),
        cmocka_unit_test(a_search_goes_on_as_far_as_the_table_allows),
        cmocka_unit_test(a_search_keeps_the_last_model_within_the_drop),
        cmocka_unit_test(the_report_stands_alone_and_keeps_text_as_text),
        cmocka_unit_test(impossible_jobs_are_refused_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
