#include "infer/letterbox.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void assert_box(Box box, Box expected) {
    assert_float_equal(box.left, expected.left, 1e-2);
    assert_float_equal(box.top, expected.top, 1e-2);
    assert_float_equal(box.right, expected.right, 1e-2);
    assert_float_equal(box.bottom, expected.bottom, 1e-2);
}

static void pads_to_the_next_stride_with_the_odd_pixel_last(void **state) {
    (void)state;
    const Letterbox cases[] = {
        {640, 427, 640, 427, 0, 10, 640, 448},  {427, 640, 427, 640, 10, 0, 448, 640},
        {4096, 3072, 640, 480, 0, 0, 640, 480}, {100, 30, 640, 192, 0, 0, 640, 192},
        {5000, 1, 640, 1, 0, 15, 640, 32},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        Letterbox letterbox = letterbox_plan(cases[i].photo_width, cases[i].photo_height, 640, 32);
        assert_memory_equal(&letterbox, &cases[i], sizeof letterbox);
    }
}

static void boxes_come_back_to_where_they_were(void **state) {
    (void)state;
    for (int width = 7; width < 5000; width = width * 3 + 1)
        for (int height = 5; height < 5000; height = height * 3 + 2) {
            Letterbox box = letterbox_plan(width, height, 320, 32);
            Box input = {box.left + 0.25F * box.width, box.top + 0.5F * box.height, box.left + box.width,
                         box.top + 0.75F * box.height};
            assert_true(letterbox_restore(&box, &input));
            assert_box(input, (Box){0.25F * width, 0.5F * height, width, 0.75F * height});
        }
}

static void boxes_are_clipped_and_those_in_the_padding_dropped(void **state) {
    (void)state;
    Letterbox letterbox = letterbox_plan(1280, 854, 640, 32);
    assert_box(letterbox_to_photo(&letterbox, (Box){0, 0, 640, 448}), (Box){0, -20, 1280, 876});
    Box over = {-5, 0, 700, 110}, padding = {10, 1, 50, 9};
    assert_true(letterbox_restore(&letterbox, &over));
    assert_box(over, (Box){0, 0, 1280, 200});
    assert_false(letterbox_restore(&letterbox, &padding));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pads_to_the_next_stride_with_the_odd_pixel_last),
        cmocka_unit_test(boxes_come_back_to_where_they_were),
        cmocka_unit_test(boxes_are_clipped_and_those_in_the_padding_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
