#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/draw.h"
#include "data/draw_route.h"
#include "data/plot.h"
#include "tests/support/scratch.h"

#include <math.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { GREY = 0x404040, WHITE = 0xFFFFFF, FIRST_CLASS = 0xFFC21A, SECOND_CLASS = 0xFF3D7F, FIRST_SERIES = 0x0072B2 };

static Error error;
static char *names[] = {"trunk", "person", "<b>i</b>", "i", "ķirsis شخص\xFF"};

static Image grey_image(int width, int height) {
    Image image;
    assert_true(image_create(&image, width, height, &error));
    memset(image.pixels, GREY & 255, (size_t)width * height * 3);
    return image;
}

static int colour_at(const Image *image, int x, int y) {
    const uint8_t *pixel = image->pixels + ((size_t)y * image->width + x) * 3;
    return pixel[0] << 16 | pixel[1] << 8 | pixel[2];
}

// The box around all pixels of one colour, from row `top` down.
static Box extent_of(const Image *image, int colour, int top) {
    Box box = {INFINITY, INFINITY, 0, 0};
    for (int y = top; y < image->height; y++)
        for (int x = 0; x < image->width; x++)
            if (colour_at(image, x, y) == colour)
                box = (Box){fminf(box.left, x), fminf(box.top, y), fmaxf(box.right, x + 1), y + 1};
    return box;
}

static void a_box_lies_on_its_pixels_with_its_tag_above(void **state) {
    (void)state;
    Image image = grey_image(320, 240);
    draw_detections(&image, &(Detection){{100, 80, 200, 160}, 0.5F, 1}, 1, names);
    Box drawn = extent_of(&image, SECOND_CLASS, 0);
    assert_true(drawn.left == 100 && drawn.right == 200 && drawn.bottom == 160);
    assert_in_range(drawn.top, 64, 72);
    assert_int_equal(colour_at(&image, 101, 120), GREY);
    assert_int_equal(colour_at(&image, 99, 120), GREY);
    free(image.pixels);
}

static void over_heat_only_a_box_that_stands_apart_has_a_tag(void **state) {
    (void)state;
    Image image = grey_image(320, 240);
    const Detection found[] = {
        {{20, 80, 30, 120}, 0.9F, 1}, {{36, 84, 44, 116}, 0.8F, 1}, {{200, 80, 240, 160}, 0.7F, 0}};
    draw_detections_over_heat(&image, found, COUNT_OF(found), names);
    Box tag = extent_of(&image, FIRST_CLASS, 0);
    assert_true(tag.left == 200 && tag.bottom == 80);
    assert_true(extent_of(&image, SECOND_CLASS, 0).right == 0);
    assert_in_range(colour_at(&image, 20, 100) >> 16, 158, 161); // half-way from the grey to the class's red
    free(image.pixels);
}

// Without a list of classes, person comes before trunk.
static void a_route_tells_trunks_from_obstacles_in_any_order_of_classes(void **state) {
    (void)state;
    Image image = grey_image(640, 480);
    draw_route(&image, &(RouteSketch){.caption = "blocked",
                                      .trunks = &(Detection){{100, 200, 120, 300}, 0.5F, 1},
                                      .obstacles = &(Detection){{300, 200, 360, 400}, 0.5F, 0},
                                      .trunk_count = 1,
                                      .obstacle_count = 1,
                                      .class_names = (char *[]){"person", "trunk"}});
    assert_int_equal(colour_at(&image, 110, 300), SECOND_CLASS);
    assert_int_equal(colour_at(&image, 300, 300), FIRST_CLASS);
    free(image.pixels);
}

static float tag_width(int class_index, float score) {
    Image image = grey_image(320, 240);
    draw_detections(&image, &(Detection){{10, 80, 12, 160}, score, class_index}, 1, names);
    float right = 0;
    for (int y = 0; y < 80; y++)
        for (int x = 0; x < image.width; x++)
            right = colour_at(&image, x, y) != GREY ? fmaxf(right, x) : right;
    free(image.pixels);
    return right - 10;
}

static void names_are_plain_text_and_scores_are_optional(void **state) {
    (void)state;
    assert_true(tag_width(2, -1) > tag_width(3, -1) + 25);
    assert_true(tag_width(3, 0) > tag_width(3, -1) + 15);
    assert_true(tag_width(4, -1) > 35);
}

static void boxes_are_drawn_on_images_of_any_shape(void **state) {
    (void)state;
    Image wide = grey_image(40000, 40), dot = grey_image(1, 1);
    draw_detections(&wide, &(Detection){{4000, 20, 39000, 36}, 1, 0}, 1, names);
    for (int x = 5000; x < 39000; x++)
        assert_int_equal(colour_at(&wide, x, 36), FIRST_CLASS);
    draw_detections(&dot, &(Detection){{-5, -5, 9, 9}, 1, 0}, 1, names);
    assert_int_equal(colour_at(&dot, 0, 0), FIRST_CLASS);
    free(wide.pixels);
    free(dot.pixels);
}

static void heat_follows_its_extent(void **state) {
    (void)state;
    Image image = grey_image(60, 40);
    // Cells of 21 pixels, so the hot one is centred on pixel (21, 10).
    draw_heat(&image, (float[]){0, 1, 0, 0, 0, 0}, 3, 2, (Box){-10, 0, 53, 42});
    Box hottest = extent_of(&image, colour_at(&image, 21, 10), 0);
    assert_true(hottest.left == 21 && hottest.right == 22 && hottest.bottom == 11);
    assert_in_range(colour_at(&image, 21, 10) >> 16, 170, 180);
    assert_int_equal(colour_at(&image, 21, 35), GREY);
    draw_heat(&image, (float[]){1}, 1, 1, (Box){50, 30, 55, 35});
    Box patch = extent_of(&image, colour_at(&image, 52, 32), 20);
    assert_true(patch.left == 50 && patch.top == 30 && patch.right == 55 && patch.bottom == 35);
    free(image.pixels);
}

static void a_batch_shows_each_target_on_its_own_picture(void **state) {
    (void)state;
    Image batch = grey_image(64, 3 * 64), sheet;
    const char *path = scratch_path("batch.png");
    assert_true(draw_batch(batch.pixels, 3, 64, &(Target){{10, 30, 60, 50}, 0, 2}, 1, names, path, &error));
    assert_true(image_read(path, &sheet, &error));
    assert_true(sheet.width == 146 && sheet.height == 146);
    Box drawn = extent_of(&sheet, FIRST_CLASS, 0);
    assert_true(drawn.left == 6 + 10 && drawn.right == 6 + 60 && drawn.bottom == 76 + 50);
    assert_int_equal(colour_at(&sheet, 100, 30), GREY);
    assert_int_equal(colour_at(&sheet, 100, 100), WHITE);
    free(sheet.pixels);
    free(batch.pixels);
}

static Image plotted(Series series) {
    const char *path = scratch_path("plot.png");
    Image image;
    assert_true(plot_write(&(Plot){.title = "<title> & more", .x_label = "x", .series = &series, .series_count = 1},
                           path, &error));
    assert_true(image_read(path, &image, &error));
    return image;
}

static void a_line_is_drawn_to_scale_and_broken_where_values_are_missing(void **state) {
    (void)state;
    float x[] = {0, 1, 2, 3, 4}, y[] = {10, 20, NAN, 30, 50};
    Image image = plotted((Series){NULL, MARK_LINE, x, y, 5});
    Box all = extent_of(&image, FIRST_SERIES, 0);
    float width = all.right - all.left, height = all.bottom - all.top;
    assert_true(width > 0.8 * image.width && height > 0.6 * image.height);
    assert_int_equal(colour_at(&image, all.left + width / 8, all.bottom - height / 8), FIRST_SERIES);
    assert_int_equal(colour_at(&image, all.right - width / 8, all.top + height / 4), FIRST_SERIES);
    for (int row = 0; row < image.height; row++)
        assert_int_not_equal(colour_at(&image, all.left + width / 2, row), FIRST_SERIES);
    free(image.pixels);
}

static void flat_tiny_and_huge_values_stay_on_the_page(void **state) {
    (void)state;
    static const float VALUES[] = {0, 1, -3, 1e-30F, 3e38F};
    for (int i = 0; i < COUNT_OF(VALUES); i++) {
        Image image = plotted((Series){NULL, MARK_RINGS, &VALUES[i], &VALUES[i], 1});
        Box ring = extent_of(&image, FIRST_SERIES, 0);
        assert_in_range(ring.right - ring.left, 20, 24);
        free(image.pixels);
    }
}

static void the_extension_chooses_the_format(void **state) {
    (void)state;
    const char *svg = scratch_path("empty.svg"), *other = scratch_path("plot.gif");
    Plot empty = {.title = "<script>"};
    assert_true(plot_write(&empty, svg, &error));
    char *text = file_read_text(svg, 1 << 20, &error);
    assert_non_null(text);
    assert_true(text_ends_with(text, "</svg>\n") && !strstr(text, "<script"));
    assert_false(plot_write(&empty, other, &error));
    assert_contains(error.message, "plot.gif: a plot's name must end in .png or .svg");
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_box_lies_on_its_pixels_with_its_tag_above),
        cmocka_unit_test(over_heat_only_a_box_that_stands_apart_has_a_tag),
        cmocka_unit_test(a_route_tells_trunks_from_obstacles_in_any_order_of_classes),
        cmocka_unit_test(names_are_plain_text_and_scores_are_optional),
        cmocka_unit_test(boxes_are_drawn_on_images_of_any_shape),
        cmocka_unit_test(heat_follows_its_extent),
        cmocka_unit_test(a_batch_shows_each_target_on_its_own_picture),
        cmocka_unit_test(a_line_is_drawn_to_scale_and_broken_where_values_are_missing),
        cmocka_unit_test(flat_tiny_and_huge_values_stay_on_the_page),
        cmocka_unit_test(the_extension_chooses_the_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
