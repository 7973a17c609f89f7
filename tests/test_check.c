#include "tests/support/scratch.h"
#include "tests/support/workspace.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void check_counts_and_prints_json(void **state) {
    (void)state;
    put_photo(scratch_path("good/train/a.jpg"), 1);
    put_photo(scratch_path("good/val/b.jpg"), 1);
    put_text(scratch_path("good/classes.txt"), "trunk\nperson\n");
    put_text(scratch_path("good/train/a.txt"), "0 0.5 0.5 0.5 0.75\n0 0.5 0.5 0.25 0.375\n");
    put_text(scratch_path("good/val/b.txt"), "0 0.5 0.5 0.125 0.1875\n");
    Outcome outcome = RUN_ESPALIER("check", scratch_path("good"));
    assert_int_equal(outcome.status, 0);
    assert_string_equal(outcome.err, "");
    assert_contains(outcome.out, "2 images, 96 x 64; 2 classes");
    assert_contains(outcome.out, "2        3        2        1         0         12      24   48  trunk");

    json_t *result = json_loads(RUN_ESPALIER("check", scratch_path("good"), "--json").out, 0, NULL);
    const char *file, *name;
    int width, difficult;
    double box[4];
    assert_int_equal(json_unpack(result, "{s[{sssis[{sssbs[ffff]}]}]}", "images", "file", &file, "width", &width,
                                 "boxes", "class", &name, "difficult", &difficult, "xyxy", box, box + 1, box + 2,
                                 box + 3),
                     0);
    assert_string_equal(file, scratch_path("good/train/a.jpg"));
    assert_string_equal(name, "trunk");
    assert_true(width == 96 && !difficult && box[0] == 24 && box[1] == 8 && box[2] == 72 && box[3] == 56);
    json_decref(result);
}

static void check_reports_every_problem_at_once(void **state) {
    (void)state;
    put_text(scratch_path("bad/classes.txt"), "trunk\n");
    put_text(scratch_path("bad/a.jpg"), "\xFF\xD8\xFF");
    put_text(scratch_path("bad/a.txt"), "0 0.5 0.5\n");
    put_photo(scratch_path("bad/b.jpg"), 1);
    put_text(scratch_path("bad/b.txt"), "0 0.5 0.5 0.5 0.5\n3 0.5 0.5 0.5 0.5\n");
    put_photo(scratch_path("bad/c.jpg"), 1);
    Outcome outcome = RUN_ESPALIER("check", scratch_path("bad"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "a.jpg: the image is cut off");
    assert_contains(outcome.err, "a.txt:1: 2 numbers follow the class");
    assert_contains(outcome.err, "b.txt:2: class 3 is not in");
    assert_contains(outcome.err, "c.jpg: has no label file");
    assert_contains(outcome.err, "3 problems above");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(check_counts_and_prints_json),
        cmocka_unit_test(check_reports_every_problem_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
