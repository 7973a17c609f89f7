// The CPU's sampling, on every instruction set, and the scalar formulas, against the double-precision reference.
#include "nn/math/compose.h"

#include "base/memory.h"
#include "base/random.h"
#include "nn/backend/backend.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { BATCH = 6, GUARD = 64 };

static Image noise(int width, int height, Random *random) {
    Image image = {width, height, NEW(uint8_t, 3 * width * height + IMAGE_SLACK)};
    for (int i = 0; i < 3 * width * height + IMAGE_SLACK; i++)
        image.pixels[i] = (uint8_t)random_bits(random);
    return image;
}

// Four tiles that meet at a point: some pass the canvas's edge, and some leave fill.
static Scene mosaic(int side, Random *random) {
    Scene scene = {
        .tile_count = 4, .canvas_width = side, .canvas_height = side, .to_canvas = {1, 0, 0, 0, 1, 0, 0, 0, 1}};
    int x = random_below(random, side), y = random_below(random, side);
    for (int i = 0; i < 4; i++) {
        Image image = noise(1 + random_below(random, side), 1 + random_below(random, side), random);
        scene.tiles[i] = (Tile){image, 0, i % 2 ? x : x - image.width, i / 2 ? y : y - image.height};
    }
    return scene;
}

static void free_tiles(const Composition *compositions, int count) {
    for (const Composition *composition = compositions; composition < compositions + count; composition++)
        for (int scene = 0; scene < composition->scene_count; scene++)
            for (int tile = 0; tile < composition->scenes[scene].tile_count; tile++)
                free(composition->scenes[scene].tiles[tile].image.pixels);
}

static uint8_t *compose_on(Device *device, const Composition *compositions, Shape shape) {
    Error error;
    uint8_t *pixels = NEW(uint8_t, shape_count(shape) + GUARD);
    assert_non_null(device);
    assert_true(device->compose(device, compositions, (View){pixels, shape, 3, TYPE_U8}, &error));
    assert_memory_equal(pixels + shape_count(shape), (uint8_t[GUARD]){0}, GUARD);
    device->close(device);
    return pixels;
}

static uint8_t *compose_scalar(const Composition *compositions, Shape shape) {
    uint8_t *pixels = NEW(uint8_t, shape_count(shape));
    for (int i = 0; i < (int)shape_rows(shape); i++) {
        Colour colour = compose_pixel(&compositions[i / shape.width / shape.height], i % shape.width,
                                      i / shape.width % shape.height);
        memcpy(pixels + 3 * i, (uint8_t[]){colour.red, colour.green, colour.blue}, 3);
    }
    return pixels;
}

static void assert_near(uint8_t *found, const uint8_t *expected, size_t count, int most_difference, double most_share) {
    size_t different = 0;
    for (size_t i = 0; i < count; i++) {
        assert_in_range(abs(found[i] - expected[i]), 0, most_difference);
        different += found[i] != expected[i];
    }
    assert_in_range(different, 0, most_share * count);
    free(found);
}

// At most `most_share` of the bytes may differ, by rounding the other way.
static void compare(const Composition *compositions, Shape shape, int most_difference, double most_share) {
    Error error;
    uint8_t *expected = compose_on(reference_open(), compositions, shape);
    assert_near(compose_scalar(compositions, shape), expected, shape_count(shape), most_difference, most_share);
    for (const char *const *set = cpu_instruction_sets(); *set; set++)
        assert_near(compose_on(cpu_open(2, *set, &error), compositions, shape), expected, shape_count(shape),
                    most_difference, most_share);
    free(expected);
    free_tiles(compositions, shape.batch);
}

static void warp(Scene *scene, double perspective, Random *random) {
    const double spreads[9] = {0.5, 0.5, 9, 0.5, 0.5, 9, perspective, perspective, 0};
    for (int i = 0; i < 9; i++)
        scene->to_canvas[i] += (float)random_uniform(random, -spreads[i], spreads[i]);
}

static void warps_and_blends_match_at_awkward_widths(void **state) {
    (void)state;
    Random random = {1};
    const int widths[] = {1, 7, 16, 33, 128, 129, 261};
    for (int i = 0; i < COUNT_OF(widths); i++) {
        Composition compositions[BATCH];
        for (int j = 0; j < BATCH; j++) {
            compositions[j] = (Composition){.scene_count = 1 + j % 2, .blend = 0.4371f, .hsv_gain = {1, 1, 1}};
            for (int scene = 0; scene < compositions[j].scene_count; scene++) {
                compositions[j].scenes[scene] = mosaic(20 + widths[i] / 2, &random);
                warp(&compositions[j].scenes[scene], (j - j % 2) * 0.005,
                     &random); // the strongest has a horizon in view
            }
        }
        compare(compositions, (Shape){BATCH, 37, widths[i], 3}, 1, 0.005);
    }
}

static void whole_moves_and_flips_are_exact(void **state) {
    (void)state;
    Random random = {2};
    Composition compositions[BATCH] = {
        composition_of_image(noise(40, 20, &random), 0, 5, 9),
        composition_of_image(noise(90, 70, &random), 0, -11, -7),
        composition_of_image(noise(9, 9, &random), 0, 500, 0),
        {{mosaic(45, &random)}, 1, 1, {1, 1, 1}},
        {{mosaic(45, &random)}, 1, 1, {1, 1, 1}},
        {.hsv_gain = {1, 1, 1}},
    };
    memcpy(compositions[4].scenes[0].to_canvas, (float[]){-1, 0, 47, 0, -1, 40}, 6 * sizeof(float));
    Shape shape = {BATCH, 43, 51, 3};
    uint8_t *pixels = compose_scalar(compositions, shape);
    assert_int_equal(pixels[3 * (9 * 51 + 5) - 1], COMPOSITION_FILL);
    assert_memory_equal(pixels + 3 * (9 * 51 + 5), compositions[0].scenes[0].tiles[0].image.pixels, 3 * 40);
    free(pixels);
    compare(compositions, shape, 0, 0);
}

static void colour_gains_match(void **state) {
    (void)state;
    Random random = {3};
    const float gains[BATCH][3] = {
        {1.0137f, 1.6213f, 0.7121f}, {0.9871f, 0.3317f, 1.3911f}, {1.9013f, 1, 1}, {1, 0, 1}, {1, 1, 0}, {0.5f, 2, 2}};
    Composition compositions[BATCH];
    for (int i = 0; i < BATCH; i++) {
        Image image = noise(203, 150, &random);
        for (int j = 0; j < 3 * 203 * 20; j++)
            image.pixels[j] = image.pixels[j] % 4 * 85; // greys, primaries and ties
        compositions[i] = composition_of_image(image, 0, 1, 1);
        memcpy(compositions[i].hsv_gain, gains[i], sizeof gains[i]);
    }
    compare(compositions, (Shape){BATCH, 152, 205, 3}, 1, 0.03); // at full saturation, many results are exact halves
}

static void assert_recoloured(Colour colour, float hue, float saturation, float value, Colour expected) {
    Colour found = compose_recolour(&(Composition){.hsv_gain = {hue, saturation, value}}, colour);
    assert_memory_equal(&found, &expected, sizeof found);
}

static void hue_wraps_and_the_others_clip(void **state) {
    (void)state;
    assert_recoloured((Colour){0, 255, 0}, 2, 1, 1, (Colour){0, 0, 255});
    assert_recoloured((Colour){0, 0, 255}, 2, 1, 1, (Colour){0, 255, 0});
    assert_recoloured((Colour){200, 100, 100}, 1, 3, 2, (Colour){255, 0, 0});
    assert_recoloured((Colour){115, 115, 115}, 1, 1, 0.5f, (Colour){57, 57, 57});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warps_and_blends_match_at_awkward_widths),
        cmocka_unit_test(whole_moves_and_flips_are_exact),
        cmocka_unit_test(colour_gains_match),
        cmocka_unit_test(hue_wraps_and_the_others_clip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
