// Cfgs and recipes by name, from a folder that is not the checkout.
#include "base/files.h"
#include "tests/support/results.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { YOLOV5N_PARAMETERS = 1872157 };

static int info(const char *name, const char *key) {
    json_t *result = result_of(RUN_ESPALIER("info", name, "--json"));
    int number = (int)figure(result, NULL, key);
    json_decref(result);
    return number;
}

static void expect_refusal(Outcome outcome, const char *part) {
    assert_contains(outcome.err, part);
    assert_int_equal(outcome.status, 1);
}

static void shipped_cfgs_are_found_by_name(void **state) {
    (void)state;
    put_text("yolov5n/notes.txt", "A folder of that name, such as a run's, is not in the way.");
    assert_int_equal(info("yolov5n", "parameters"), YOLOV5N_PARAMETERS);
    assert_int_equal(info("yolov5n.cfg", "parameters"), YOLOV5N_PARAMETERS);
    Outcome outcome = RUN_ESPALIER("--help");
    assert_contains(outcome.out, "\nCFG: orchard ");
    assert_contains(strstr(outcome.out, "\nRECIPE:"), " quick ");
}

static void the_users_files_win_and_build_on_shipped_ones(void **state) {
    (void)state;
    put_text("yolov5s.cfg", "[net]\nbase=yolov5s\nwidth_multiple=0.25\nsize=96\n");
    assert_int_equal(info("yolov5s", "parameters"), YOLOV5N_PARAMETERS);
    // A shipped cfg keeps its own base, and a user's looks beside itself rather than in the current folder.
    assert_true(info("orchard", "parameters") > 7000000);
    put_text("other/mine.cfg", "[net]\nbase=yolov5s.cfg\n");
    assert_true(info("other/mine.cfg", "parameters") > 7000000);
    put_text("mine.cfg", "[net]\nbase=yolov5s.cfg\n");
    assert_int_equal(info("mine", "parameters"), YOLOV5N_PARAMETERS);
}

static void a_slip_is_told_the_nearest_name(void **state) {
    (void)state;
    expect_refusal(RUN_ESPALIER("info", "yolo5s"), "yolo5s: no such file; did you mean yolov5s?");
    expect_refusal(RUN_ESPALIER("bench", "cfg/orchard.cfg"), "did you mean orchard?");
    expect_refusal(RUN_ESPALIER("train", "orchad", "data", "--out", "run"), "did you mean orchard?");
    expect_refusal(RUN_ESPALIER("train", "orchard", "data", "--recipe", "quik", "--out", "run"), "did you mean quick?");
    expect_refusal(RUN_ESPALIER("slim", "orchard", "data", "--recipe", "orchard", "--out", "run"), "orchard-recipe?");
    expect_refusal(RUN_ESPALIER("ablate", "data", "Ours=orchad+prune", "--out", "run"), "did you mean orchard?");
    put_text("mine.cfg", "[net]\nbase=yolo5m.cfg\n");
    expect_refusal(RUN_ESPALIER("info", "mine.cfg"), "did you mean yolov5m?");
    assert_null(strstr(RUN_ESPALIER("info", "models/mine.cfg").err, "did you mean"));
    assert_null(strstr(RUN_ESPALIER("info", "yolov5s.pt").err, "did you mean"));
}

static void training_takes_names(void **state) {
    (void)state;
    assert_int_equal(RUN_ESPALIER("synth", "data", "--count", "6", "--size", "128").status, 0);
    put_text("brief.cfg", "[train]\nbase=quick\nepochs=1\nsize=64\n");
    Outcome outcome = RUN_ESPALIER("ablate", "data", "yolov5n+kmeans", "--recipe", "brief", "--width", "0.06",
                                   "--seeds", "1", "--out", "study");
    assert_contains(outcome.out, "yolov5n+kmeans");
    Error error;
    char *recipe = file_read_text("study/recipe.cfg", 1 << 16, &error);
    assert_non_null(recipe);
    assert_contains(recipe, "kind=adamw");
    free(recipe);
}

int main(void) {
    char *program = realpath(program_path(), NULL);
    setenv("ESPALIER", program ? program : "", 1);
    free(program);
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(shipped_cfgs_are_found_by_name),
        WORKSPACE_TEST(the_users_files_win_and_build_on_shipped_ones),
        WORKSPACE_TEST(a_slip_is_told_the_nearest_name),
        WORKSPACE_TEST(training_takes_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
