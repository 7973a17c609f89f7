#include "base/files.h"
#include "data/codec.h"
#include "tests/support/scratch.h"
#include "tests/support/workspace.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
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
    assert_contains(outcome.err, "--skip-bad");
}

static int brightness(const Image *image, int x, int y, int channel) {
    return image->pixels[((size_t)y * image->width + x) * 3 + channel];
}

static void the_preview_is_upright_and_replaces_nothing_unasked(void **state) {
    (void)state;
    put_photo("data/row/a.jpg", 6);
    put_text("data/row/a.xml", "<annotation><size><width>96</width><height>64</height></size><object><name>t</name>"
                               "<bndbox><xmin>48</xmin><ymin>16</ymin><xmax>84</xmax><ymax>48</ymax></bndbox></object>"
                               "</annotation>");
    put_photo("data/b.jpg", 1);
    put_text("data/b.xml", "<annotation><object><name>t</name><difficult>1</difficult><bndbox><xmin>12</xmin><ymin>30"
                           "</ymin><xmax>84</xmax><ymax>60</ymax></bndbox></object></annotation>");
    assert_int_equal(RUN_ESPALIER("check", "data", "--preview", "seen").status, 0);
    Image image;
    Error error;
    assert_true(image_read("seen/row/a.jpg", &image, &error));
    assert_true(image.width == 426 && image.height == 640);
    assert_true(brightness(&image, 400, 20, 2) > 240); // the white corner, turned
    for (int x = 120; x < 300; x++)                    // the box's lower edge, in amber
        assert_true(brightness(&image, x, 560, 0) > brightness(&image, x, 560, 2) + 60);
    free(image.pixels);
    assert_true(image_read("seen/b.jpg", &image, &error));
    int inked = 0;
    for (int x = 100; x < 500; x++)
        inked += brightness(&image, x, 399, 0) > brightness(&image, x, 399, 2) + 60;
    assert_in_range(inked, 140, 280); // dashed
    free(image.pixels);

    assert_contains(RUN_ESPALIER("check", "data", "--preview", "seen").err, "--overwrite");
    assert_int_equal(RUN_ESPALIER("check", "data", "--preview", "seen", "--overwrite").status, 0);
    assert_contains(RUN_ESPALIER("check", "data", "--preview", "data/seen").err, "inside the data set");
    assert_false(folder_exists("data/seen"));
}

static void the_preview_is_capped_and_shows_rotated_photos(void **state) {
    (void)state;
    enum { COUNT = 52 };
    char path[32];
    for (int i = 0; i < COUNT; i++) {
        snprintf(path, sizeof path, "data/%02d.jpg", i);
        put_photo(path, i == COUNT - 1 ? 3 : 1);
        snprintf(path, sizeof path, "data/%02d.txt", i);
        put_text(path, "0 0.5 0.5 0.5 0.5\n");
    }
    assert_contains(RUN_ESPALIER("check", "data", "--preview", "seen").err, "50 of 52 images");
    int drawn = 0;
    for (int i = 0; i < COUNT; i++) {
        snprintf(path, sizeof path, "seen/%02d.jpg", i);
        drawn += file_exists(path);
    }
    assert_true(drawn == 50 && file_exists("seen/51.jpg"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(check_counts_and_prints_json),
        cmocka_unit_test(check_reports_every_problem_at_once),
        WORKSPACE_TEST(the_preview_is_upright_and_replaces_nothing_unasked),
        WORKSPACE_TEST(the_preview_is_capped_and_shows_rotated_photos),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
