// Photos that threads read ahead come in order, and a failure stays with its own photo.
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "infer/photo.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { PHOTOS = 100, KINDS = 7, MISSING = 3, SIZE = 16 };

static char *paths[PHOTOS];
static Model *model;
static Error error;

// Each kind has a grey and a width of its own, in JPEG and PNG by turns.
static int paint_photos(void **state) {
    (void)state;
    for (int kind = 0; kind < KINDS; kind++) {
        Image image;
        paths[kind] = text_format("%s-%d.%s", scratch_path("photo"), kind, kind % 2 ? "png" : "jpg");
        assert_true(image_create(&image, 40 + kind, 30, &error));
        memset(image.pixels, 32 * kind, (size_t)3 * image.width * image.height);
        assert_true(kind == MISSING || image_write(paths[kind], &image, &error));
        free(image.pixels);
    }
    for (int i = KINDS; i < PHOTOS; i++)
        paths[i] = paths[i % KINDS];
    model = model_of_text(small_cfg, 1, 1);
    return 0;
}

static void take_photos(FeedOptions options, int count) {
    Feed *feed = feed_create(paths, PHOTOS, model, &options);
    for (int i = 0; i < count; i++) {
        Photo photo;
        assert_int_equal(feed_next(feed, &photo, &error), i % KINDS != MISSING);
        if (i % KINDS == MISSING) {
            assert_contains(error.message, paths[MISSING]);
            continue;
        }
        assert_int_equal(photo.scaled.pixels[0], 32 * (i % KINDS));
        assert_int_equal(photo.original.width, options.with_originals ? 40 + i % KINDS : 0);
        photo_free(&photo);
    }
    feed_free(feed);
}

static void photos_come_in_order(void **state) {
    (void)state;
    for (int threads = 1; threads <= 4; threads++)
        take_photos((FeedOptions){SIZE, threads % 2 == 0, threads, threads - 1}, PHOTOS);
}

static void a_feed_may_be_left_early(void **state) {
    (void)state;
    for (int count = 0; count < 10; count++)
        take_photos((FeedOptions){SIZE, count % 2 == 0, 3, 2}, count);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(photos_come_in_order),
                                       cmocka_unit_test(a_feed_may_be_left_early)};
    return cmocka_run_group_tests(tests, paint_photos, NULL);
}
