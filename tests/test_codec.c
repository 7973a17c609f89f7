#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/codec.h"
#include "tests/support/workspace.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>
#include <webp/encode.h>

#include <cmocka.h>

static Error error;

static Image noise(int width, int height) {
    Image image;
    assert_true(image_create(&image, width, height, &error));
    Random random = random_stream(1, 0);
    for (int i = 0; i < width * height * 3; i++)
        image.pixels[i] = (uint8_t)random_below(&random, 256);
    return image;
}

static int at(const Image *image, int x, int y, int channel) {
    return image->pixels[(y * image->width + x) * 3 + channel];
}

static void write_tiff(const char *path, const Image *image) {
    TIFF *file = TIFFOpen(path, "w");
    TIFFSetField(file, TIFFTAG_IMAGEWIDTH, image->width);
    TIFFSetField(file, TIFFTAG_IMAGELENGTH, image->height);
    TIFFSetField(file, TIFFTAG_SAMPLESPERPIXEL, 3);
    TIFFSetField(file, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(file, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
    assert_true(TIFFWriteEncodedStrip(file, 0, image->pixels, (tmsize_t)image->width * image->height * 3) > 0);
    TIFFClose(file);
}

// Of under 256 pixels a side. The rows run upwards, and blue comes first.
static void write_bmp(const char *path, const Image *image) {
    enum { HEADER = 54 };
    const uint8_t header[HEADER] = {
        'B', 'M', [10] = HEADER, [14] = 40, [18] = image->width, [22] = image->height, [26] = 1, [28] = 24};
    size_t stride = ROUND_UP((size_t)image->width * 3, 4), size = HEADER + stride * image->height;
    uint8_t *bytes = memcpy(NEW(uint8_t, size), header, HEADER);
    for (int y = 0; y < image->height; y++)
        for (int i = 0; i < image->width * 3; i++)
            bytes[HEADER + y * stride + i] = (uint8_t)at(image, i / 3, image->height - 1 - y, 2 - i % 3);
    put_bytes(path, bytes, size);
    free(bytes);
}

static const char *const files[] = {"a.png", "a.bmp", "a.tif", "webp.jpg", "a.jpg"};

static void write_every_format(const Image *image) {
    assert_true(image_write("a.png", image, &error) && image_write("a.jpg", image, &error));
    write_bmp("a.bmp", image);
    write_tiff("a.tif", image);
    uint8_t *bytes;
    size_t size = WebPEncodeLosslessRGB(image->pixels, image->width, image->height, image->width * 3, &bytes);
    put_bytes("webp.jpg", bytes, size);
    WebPFree(bytes);
}

static void lossless_formats_are_read_exactly(void **state) {
    (void)state;
    Image image = noise(37, 23), read;
    write_every_format(&image);
    for (int i = 0; i < COUNT_OF(files) - 1; i++) {
        ImageHeader header;
        assert_true(image_inspect(files[i], false, &header, &error) && header.width == 37 && header.height == 23);
        assert_true(image_read(files[i], &read, &error));
        assert_memory_equal(read.pixels, image.pixels, (size_t)37 * 23 * 3);
        free(read.pixels);
    }
    free(image.pixels);
}

static void a_cut_off_file_is_an_error(void **state) {
    (void)state;
    Image image = noise(64, 48), read;
    write_every_format(&image);
    for (int i = 0; i < COUNT_OF(files); i++) {
        size_t size;
        void *bytes = file_read(files[i], SIZE_MAX, &size, &error);
        for (int tenths = 0; tenths < 10; tenths++) {
            put_bytes("cut.jpg", bytes, size * tenths / 10);
            assert_false(image_read("cut.jpg", &read, &error));
            assert_non_null(strstr(error.message, "cut.jpg: "));
            assert_false(image_inspect("cut.jpg", true, &(ImageHeader){0}, &error));
        }
        free(bytes);
    }
    free(image.pixels);
}

static void a_jpeg_may_lack_its_end_marker(void **state) {
    (void)state;
    size_t size;
    put_photo("a.jpg", 1);
    free(file_read("a.jpg", SIZE_MAX, &size, &error));
    assert_int_equal(truncate("a.jpg", (off_t)size - 2), 0);
    assert_true(image_inspect("a.jpg", true, &(ImageHeader){0}, &error));
}

static void too_many_pixels_are_refused_from_the_header(void **state) {
    (void)state;
    // 30000 x 30000, with no pixels after it
    const char header[54] = "BM\0\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\x30\x75\0\0\x30\x75\0\0\1\0\x18";
    put_bytes("huge.bmp", header, sizeof header);
    assert_false(image_read("huge.bmp", &(Image){0}, &error));
    assert_non_null(strstr(error.message, "30000 x 30000 is over the limit"));
}

static void pixels_and_boxes_turn_together(void **state) {
    (void)state;
    static const Box white[] = {{0, 0, 32, 16}, {64, 0, 96, 16}, {64, 48, 96, 64}, {0, 48, 32, 64},
                                {0, 0, 16, 32}, {48, 0, 64, 32}, {48, 64, 64, 96}, {0, 64, 16, 96}};
    for (int orientation = 1; orientation <= 8; orientation++) {
        put_photo("a.jpg", orientation);
        ImageHeader header;
        assert_true(image_inspect("a.jpg", false, &header, &error));
        assert_int_equal(header.width, orientation < 5 ? 96 : 64);
        Box box = box_turn_upright(white[0], &header);
        assert_memory_equal(&box, &white[orientation - 1], sizeof box);
        for (int step = 1; step <= 16; step *= 2) { // each of the decoder's scales, and one beyond
            Image image;
            assert_true(
                image_read_resized("a.jpg", header.width / step, header.height / step, RESIZE_AREA, &image, &error));
            for (int i = 0; i < image.width * image.height; i++) {
                int x = i % image.width * step, y = i / image.width * step;
                bool inside = x >= (int)box.left && x < (int)box.right && y >= (int)box.top && y < (int)box.bottom;
                assert_in_range(image.pixels[(size_t)3 * i], inside ? 252 : 61, inside ? 255 : 67);
            }
            free(image.pixels);
        }
    }
}

static double bilinear(const Image *source, int width, int height, int x, int y, int channel) {
    double u = fmin(fmax((x + 0.5) * source->width / width - 0.5, 0), source->width - 1);
    double v = fmin(fmax((y + 0.5) * source->height / height - 0.5, 0), source->height - 1);
    double sum = 0;
    for (int row = 0; row < source->height; row++)
        for (int column = 0; column < source->width; column++)
            sum += fmax(1 - fabs(column - u), 0) * fmax(1 - fabs(row - v), 0) * at(source, column, row, channel);
    return sum;
}

// Enlarges by repeating pixels until the outputs are whole blocks.
static double area_mean(const Image *source, int width, int height, int x, int y, int channel) {
    double sum = 0;
    for (int row = y * source->height; row < (y + 1) * source->height; row++)
        for (int column = x * source->width; column < (x + 1) * source->width; column++)
            sum += at(source, column / width, row / height, channel);
    return sum / (source->width * source->height);
}

static void resizing_matches_its_definitions(void **state) {
    (void)state;
    static const int sizes[][4] = {{24, 13, 7, 5}, {24, 14, 12, 7}, {13, 7, 1, 1},
                                   {7, 5, 24, 13}, {1, 1, 3, 2},    {9, 9, 9, 9}};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const int *size = sizes[i / 2];
        Resize method = i % 2 ? RESIZE_AREA : RESIZE_BILINEAR;
        Image source = noise(size[0], size[1]), image;
        assert_true(image_resize(&source, size[2], size[3], method, &image, &error));
        for (int j = 0; j < size[2] * size[3] * 3; j++) {
            double wanted = (method == RESIZE_AREA && size[2] < size[0] ? area_mean : bilinear)(
                &source, size[2], size[3], j / 3 % size[2], j / 3 / size[2], j % 3);
            assert_true(fabs(image.pixels[j] - wanted) < 0.501);
        }
        free(source.pixels);
        free(image.pixels);
    }
}

static void fitting_truncates_and_keeps_a_pixel(void **state) {
    (void)state;
    int width, height;
    image_fit(500, 333, 640, &width, &height);
    assert_true(width == 640 && height == 426);
    image_fit(1, 5000, 320, &width, &height);
    assert_true(width == 1 && height == 320);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(lossless_formats_are_read_exactly),
        WORKSPACE_TEST(a_cut_off_file_is_an_error),
        WORKSPACE_TEST(a_jpeg_may_lack_its_end_marker),
        WORKSPACE_TEST(too_many_pixels_are_refused_from_the_header),
        WORKSPACE_TEST(pixels_and_boxes_turn_together),
        cmocka_unit_test(resizing_matches_its_definitions),
        cmocka_unit_test(fitting_truncates_and_keeps_a_pixel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
