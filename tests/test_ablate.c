#include "base/escape.h"
#include "base/files.h"
#include "base/text.h"
#include "jobs/ablate/ablate.h"
#include "tests/support/results.h"
#include "tests/support/scratch.h"
#include "tests/support/toy.h"

#include <glib.h>
#include <jansson.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define HOSTILE "=a|b_c,\"&"
#define ABLATE(folder, ...)                                                                                            \
    RUN_ESPALIER("ablate", toy_data(), "--threads", "1", "--out", scratch_path(folder), __VA_ARGS__)

static Error error;

// Valid until the next call.
static const char *read_back(const char *name) {
    static char *text;
    free(text);
    text = file_read_text(scratch_path(name), 1 << 20, &error);
    assert_non_null(text);
    return text;
}

static const char *pruned_row(void) {
    static char row[4096];
    snprintf(row, sizeof row, HOSTILE "=%s+prune+kmeans", toy_cfg());
    return row;
}

static const char *quick_recipe(void) {
    return scratch_text("quick.cfg", "[train]\nepochs=4\nbatch=4\n[optimizer]\nnominal_batch=4\nrate=0.05\n"
                                     "[schedule]\nwarmup_batches=0\nwarmup_epochs=0\n[loss]\nobject=50\n");
}

static json_t *item(const json_t *object, const char *list, int index) {
    return json_array_get(json_object_get(object, list), index);
}

static void check_row_against_eval(const json_t *row) {
    double scores[2];
    for (int seed = 0; seed < 2; seed++) {
        const char *model = json_string_value(json_object_get(item(row, "runs", seed), "model"));
        json_t *alone = result_of(RUN_ESPALIER("eval", model, toy_data(), "--threads", "1", "--json"));
        scores[seed] = number_in(alone, "map50");
        json_decref(alone);
    }
    assert_true(fabs(scores[0] - scores[1]) > 1e-4);
    assert_float_equal(number_in(row, "map50"), (scores[0] + scores[1]) / 2, 1e-6);
    assert_float_equal(number_in(json_object_get(row, "sd"), "map50"), fabs(scores[0] - scores[1]) / sqrt(2), 1e-6);
    assert_true(number_in(row, "frames_per_second") > 1);
}

static int epochs_in(const char *log) {
    int lines = 0;
    for (const char *byte = read_back(log); *byte; byte++)
        lines += *byte == '\n';
    return lines - 1;
}

static void a_study_grows_by_rows_and_seeds(void **state) {
    (void)state;
    expect_failure(ABLATE("study", toy_cfg(), "--recipe", quick_recipe(), "--seeds", "1"), 0,
                   "run 1 of 1: toy, seed 0\n");
    assert_contains(read_back("study/" MARKDOWN_FILE), "8 validation images");
    Outcome outcome = ABLATE("study", toy_cfg(), pruned_row(), "--seeds", "2", "--ratio", "0.2", "--json");
    expect_failure(outcome, 0, "toy, seed 0: had finished");
    json_t *result = result_of(outcome), *plain = item(result, "rows", 0), *pruned = item(result, "rows", 1);
    check_row_against_eval(plain);
    check_row_against_eval(pruned);
    assert_string_equal(json_string_value(json_object_get(pruned, "name")), HOSTILE);
    assert_true(number_in(pruned, "parameters") < number_in(plain, "parameters"));
    json_decref(result);

    assert_true(same_bytes("study", "study/toy/seed1", SPLIT_FILE));
    assert_true(same_bytes("study", "study/toy+kmeans+prune/seed1", SPLIT_FILE));
    assert_contains(read_back("study/toy/seed1/" RECIPE_FILE), "anchors=keep");
    assert_contains(read_back("study/toy+kmeans+prune/seed1/" RECIPE_FILE), "anchors=kmeans");
    assert_int_equal(epochs_in("study/toy/seed1/" LOG_FILE), 4);
    assert_int_equal(epochs_in("study/toy+kmeans+prune/seed1/dense/" LOG_FILE) +
                         epochs_in("study/toy+kmeans+prune/seed1/sparse/" LOG_FILE) +
                         epochs_in("study/toy+kmeans+prune/seed1/finetune/" LOG_FILE),
                     4);

    assert_contains(read_back("study/" MARKDOWN_FILE), "| =a\\|b\\_c,\"\\& |");
    assert_contains(read_back("study/" MARKDOWN_FILE), "| \\<script\\>green |");
    assert_contains(read_back("study/report.html"), "=a|b_c,&quot;&amp;");
    assert_true(file_exists(scratch_path("study/figures/map50.png")));
    assert_contains(read_back("study/" CSV_FILE), "\n\"'=a|b_c,\"\"&\",val,,,,8,2,64,");
    assert_contains(read_back("study/" LATEX_FILE), "\n=a\\textbar{}b\\_c,\"\\& &");
}

static void a_run_is_what_train_would_make(void **state) {
    (void)state;
    expect_failure(RUN_ESPALIER("train", toy_cfg(), toy_data(), "--threads", "1", "--recipe", quick_recipe(),
                                "--anchors", "keep", "--out", scratch_path("alone")),
                   0, "4/4");
    assert_true(same_bytes("alone", "study/toy/seed0", BEST_FILE));
}

static void an_unfinished_run_is_resumed(void **state) {
    (void)state;
    assert_int_equal(rename(scratch_path("study/toy/seed0.safetensors"), scratch_path("seed0.safetensors")), 0);
    expect_failure(ABLATE("study", toy_cfg(), "--seeds", "1", "--resume"), 0, "train: had finished after epoch 4");
    assert_true(same_bytes(".", "study/toy", "seed0.safetensors"));
}

static const char *halves_sheet(void) {
    GString *sheet = g_string_new("file,half\n");
    for (int i = 0; i < TOY_IMAGES; i++)
        g_string_append_printf(sheet, "%02d.png,%s\n", i, i < TOY_IMAGES / 2 ? "early" : "late");
    const char *path = scratch_text("halves.csv", sheet->str);
    g_string_free(sheet, TRUE);
    return path;
}

static void results_and_subsets_stand_in_the_same_tables(void **state) {
    (void)state;
    const char *results = scratch_path("other.json");
    expect_failure(RUN_ESPALIER("eval", scratch_path("study/toy/seed0.safetensors"), toy_data(), "--threads", "1",
                                "--save-detections", results),
                   0, "Scoring val");
    json_t *result = result_of(
        ABLATE("study", toy_cfg(), results, "--seeds", "1", "--by", "half", "--tags", halves_sheet(), "--json"));
    json_t *own = item(result, "rows", 0), *other = item(result, "rows", 1);
    assert_true(number_in(own, "map50") > 0.01 && json_is_null(json_object_get(other, "gflops")));
    assert_float_equal(number_in(own, "map50"), number_in(other, "map50"), 1e-3);
    assert_float_equal(number_in(item(own, "subsets", 1), "map50"), number_in(item(other, "subsets", 1), "map50"),
                       1e-3);
    assert_float_equal(number_in(item(own, "subsets", 0), "labels") + number_in(item(own, "subsets", 1), "labels"), 8,
                       0);
    json_decref(result);
    assert_contains(read_back("study/" CSV_FILE), "\nother,val,half,late,,");
    assert_contains(read_back("study/" LATEX_FILE), "\\resizebox{\\linewidth}{!}{\\usebox0}");
    const char *table = strstr(read_back("study/" MARKDOWN_FILE), "by half");
    assert_true(table && strstr(table, "| late ") && !strstr(table + 1, "by half"));
}

static void other_settings_never_join_a_study(void **state) {
    (void)state;
    expect_failure(ABLATE("study", toy_cfg(), "--epochs", "5"), 1, "another epochs");
    expect_failure(ABLATE("study", pruned_row(), "--ratio", "0.3"), 1, "pruned with other options");
    expect_failure(ABLATE("study", toy_cfg(), "--width", "0.5"), 1, "another --width");
    expect_failure(ABLATE("study", toy_cfg(), "--weights", scratch_path("alone/" BEST_FILE)), 1, "other --weights");
    assert_true(folder_create(scratch_path("changed"), &error));
    const char *changed = scratch_text("changed/toy.cfg", "[net]\nbase=../toy.cfg\n[conv]\nname=stem\nfilters=16\n");
    expect_failure(ABLATE("study", changed), 1, "another cfg");
    expect_failure(ABLATE("study", changed, toy_cfg()), 1, "share the folder");
    expect_failure(ABLATE("study", toy_cfg(), "--overwrite", "--weights", scratch_path("study/toy/seed1.safetensors")),
                   1, "would be removed");
    expect_failure(ABLATE("alone", toy_cfg()), 1, "other than a study");

    expect_failure(ABLATE("study", changed, "--overwrite", "--epochs", "1", "--seeds", "1"), 0, "1/1");
    assert_false(file_exists(scratch_path("study/toy/seed1.safetensors")));
    assert_false(file_exists(scratch_path("study/toy/seed1/" LAST_FILE)));
    assert_true(file_exists(scratch_path("study/toy+kmeans+prune/seed1.safetensors")));
    char *clustered = text_format("%s+kmeans", changed);
    assert_true(folder_create(scratch_path("study/toy+kmeans/seed0"), &error));
    expect_failure(ABLATE("study", clustered), 1, "no part of this study");
    free(clustered);
}

static void a_recipe_that_clusters_leaves_the_plain_row_its_anchors(void **state) {
    (void)state;
    char *clustered = text_format("%s+kmeans", toy_cfg());
    const char *recipe = scratch_text("clusters.cfg", "[train]\nanchors=kmeans\n");
    expect_failure(ABLATE("anchored", toy_cfg(), clustered, "--recipe", recipe, "--epochs", "1", "--seeds", "1"), 0,
                   "anchors: kept");
    assert_contains(read_back("anchored/toy/seed0/" RECIPE_FILE), "keep");
    assert_contains(read_back("anchored/toy+kmeans/seed0/" RECIPE_FILE), "kmeans");
    expect_failure(ABLATE("anchored", toy_cfg()), 1, "other anchors");
    free(clustered);
}

static void every_row_is_checked_before_the_first_run(void **state) {
    (void)state;
    const char *broken = scratch_text("broken.cfg", "[net]\nbase=toy.cfg\n[conv]\nname=stem\nfilter=3\n");
    expect_failure(ABLATE("none", toy_cfg(), broken), 1, "row broken: ");
    expect_failure(ABLATE("none", toy_cfg(), "absent.cfg+prune"), 1, "absent.cfg: no such file");
    expect_failure(ABLATE("none", toy_cfg(), "a.cfg+purne"), 1, "did you mean +prune?");
    expect_failure(ABLATE("none", toy_cfg(), scratch_text("bad.json", "[{")), 1, "bad.json");
    expect_failure(ABLATE("none", toy_cfg(), pruned_row(), "--epochs", "2"), 1, "at least 3 epochs");
    expect_failure(ABLATE("none", toy_cfg(), "--by", "season"), 1, "season");
    expect_failure(ABLATE("none", toy_cfg(), "--split", "test"), 1, "no test images");
    expect_failure(ABLATE("toy/inside", toy_cfg()), 1, "data set");
    assert_false(folder_exists(scratch_path("none")) || folder_exists(scratch_path("toy/inside")));
}

static void the_test_split_is_scored_where_there_is_one(void **state) {
    (void)state;
    const char *data = scratch_path("dealt");
    assert_int_equal(RUN_ESPALIER("split", toy_data(), "--ratio", "5:2:3", "--out", data).status, 0);
    json_t *result = result_of(RUN_ESPALIER("ablate", data, toy_cfg(), "--epochs", "1", "--seeds", "1", "--threads",
                                            "1", "--json", "--out", scratch_path("tested")));
    assert_string_equal(json_string_value(json_object_get(result, "split")), "test");
    assert_float_equal(number_in(item(result, "rows", 0), "labels"), 12, 0);
    json_decref(result);
    assert_contains(read_back("tested/" LATEX_FILE), "12 test images");
}

static void expect_escape(char *(*escape)(const char *), const char *text, const char *expected) {
    char *escaped = escape(text);
    assert_string_equal(escaped, expected);
    free(escaped);
}

static void text_stays_text(void **state) {
    (void)state;
    expect_escape(escape_csv, " @SUM(A1)", "' @SUM(A1)");
    expect_escape(escape_csv, "-3", "-3");
    expect_escape(escape_markdown, "[花椒](x)\n\xff", "\\[花椒\\](x) �");
    expect_escape(escape_latex, "[\\input{x}] 5%--~", "{[}\\textbackslash{}input\\{x\\}] 5\\%-{}-\\textasciitilde{}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_study_grows_by_rows_and_seeds), // the next four use its folder
        cmocka_unit_test(a_run_is_what_train_would_make),
        cmocka_unit_test(an_unfinished_run_is_resumed),
        cmocka_unit_test(results_and_subsets_stand_in_the_same_tables),
        cmocka_unit_test(other_settings_never_join_a_study),
        cmocka_unit_test(a_recipe_that_clusters_leaves_the_plain_row_its_anchors),
        cmocka_unit_test(every_row_is_checked_before_the_first_run),
        cmocka_unit_test(the_test_split_is_scored_where_there_is_one),
        cmocka_unit_test(text_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
