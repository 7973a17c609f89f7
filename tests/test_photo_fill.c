// A photo that is filled from memory has the bytes of one that is read from a file.
#include "base/memory.h"
#include "base/random.h"
#include "data/codec.h"
#include "infer/photo.h"
#include "tests/support/scratch.h"
#include "tests/support/spots.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Error error;

static Image noise(int width, int height, bool grey) {
    Image image;
    Random random = random_stream(1, width);
    assert_true(image_create(&image, width, height, &error));
    for (int i = 0; i < width * height * 3; i++)
        image.pixels[i] = grey && i % 3 ? image.pixels[i - 1] : (uint8_t)random_bits(&random);
    return image;
}

// The block ends with the last pixel, so that a sanitiser sees any read beyond it.
static Pixels arranged(const Image *image, PixelOrder order) {
    size_t step = pixel_bytes(order), stride = image->width * step + 5, size = image->height * stride - 5;
    uint8_t *bytes = memset(allocate(size, 1), 0xEE, size);
    bool reversed = order == PIXELS_BGR || order == PIXELS_BGRA;
    for (int i = 0; i < image->width * image->height; i++)
        for (size_t c = 0; c < LESSER(step, 3); c++)
            bytes[i / image->width * stride + i % image->width * step + c] =
                image->pixels[3 * i + (reversed ? 2 - c : c)];
    return (Pixels){bytes, image->width, image->height, stride, order};
}

static void every_order_and_size_matches_the_file(void **state) {
    (void)state;
    static const int sides[][2] = {{64, 40}, {192, 108}, {21, 30}, {128, 2}, {101, 333}, {1, 1}, {97, 64}};
    const char *path = scratch_path("noise.png");
    Model *model = spots_model();
    Photo filled = {0}, read;
    for (int i = 0; i < COUNT_OF(sides); i++)
        for (PixelOrder order = PIXELS_RGB; order <= PIXELS_GREY; order++) {
            Image image = noise(sides[i][0], sides[i][1], order == PIXELS_GREY);
            Pixels pixels = arranged(&image, order);
            assert_true(image_write(path, &image, &error));
            assert_true(photo_read(path, model, SPOTS_SIZE, false, &read, &error));
            assert_true(photo_fill(&filled, &pixels, model, SPOTS_SIZE, &error));
            assert_memory_equal(&filled.letterbox, &read.letterbox, sizeof read.letterbox);
            assert_true(filled.scaled.width == read.scaled.width && filled.scaled.height == read.scaled.height);
            assert_memory_equal(filled.scaled.pixels, read.scaled.pixels, read.scaled.width * read.scaled.height * 3);
            photo_free(&read);
            free((void *)pixels.bytes);
            free(image.pixels);
        }
    assert_false(photo_fill(&filled, &(Pixels){.height = 4}, model, SPOTS_SIZE, &error));
    assert_contains(error.message, "0 x 4 has no pixels");
    photo_free(&filled);
    model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_order_and_size_matches_the_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
