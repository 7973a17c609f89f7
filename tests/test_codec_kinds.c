// The rarer kinds of image, and the files that only look like images.
#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/codec.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>
#include <webp/encode.h>
#include <zlib.h>

#include <cmocka.h>
#include <jpeglib.h>

static Error error;

static void assert_refused(const char *path, const char *words) {
    assert_false(image_read(path, &(Image){0}, &error));
    if (!strstr(error.message, words))
        fail_msg("no \"%s\" in: %s", words, error.message);
    assert_false(image_inspect(path, true, &(ImageHeader){0}, &error));
}

static void assert_pixels(const char *path, int width, int height, const void *pixels) {
    Image image;
    if (!image_read(path, &image, &error))
        fail_msg("%s", error.message);
    assert_true(image.width == width && image.height == height);
    assert_memory_equal(image.pixels, pixels, (size_t)width * height * 3);
    free(image.pixels);
}

static TIFF *start_tiff(int width, int height, int photometric, int samples, int bits, int format) {
    TIFF *file = TIFFOpen("a.tif", "w");
    TIFFSetField(file, TIFFTAG_IMAGEWIDTH, width);
    TIFFSetField(file, TIFFTAG_IMAGELENGTH, height);
    TIFFSetField(file, TIFFTAG_PHOTOMETRIC, photometric);
    TIFFSetField(file, TIFFTAG_SAMPLESPERPIXEL, samples);
    TIFFSetField(file, TIFFTAG_BITSPERSAMPLE, bits);
    TIFFSetField(file, TIFFTAG_SAMPLEFORMAT, format);
    return file;
}

static void finish_tiff(TIFF *file, void *samples) {
    assert_true(TIFFWriteEncodedStrip(file, 0, samples, TIFFStripSize(file)) > 0);
    TIFFClose(file);
}

static void tiffs_of_every_depth_are_read(void **state) {
    (void)state;
    const uint8_t orange[] = {255, 51, 0};
    finish_tiff(start_tiff(1, 1, PHOTOMETRIC_RGB, 3, 32, SAMPLEFORMAT_IEEEFP), (float[]){1.5F, 0.2F, 0});
    assert_pixels("a.tif", 1, 1, orange);
    finish_tiff(start_tiff(1, 1, PHOTOMETRIC_RGB, 3, 16, SAMPLEFORMAT_IEEEFP), (uint16_t[]){0x3C00, 0x3266, 0});
    assert_pixels("a.tif", 1, 1, orange);
    finish_tiff(start_tiff(1, 1, PHOTOMETRIC_RGB, 3, 12, SAMPLEFORMAT_UINT), (uint8_t[]){0xFF, 0xF3, 0x33, 0, 0});
    assert_pixels("a.tif", 1, 1, orange);
    finish_tiff(start_tiff(1, 1, PHOTOMETRIC_SEPARATED, 4, 16, SAMPLEFORMAT_UINT), (uint16_t[]){0, 0xCCCC, 0xFFFF, 0});
    assert_pixels("a.tif", 1, 1, orange);
    TIFF *file = start_tiff(1, 1, PHOTOMETRIC_RGB, 4, 8, SAMPLEFORMAT_UINT);
    TIFFSetField(file, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_UNASSALPHA});
    finish_tiff(file, (uint8_t[]){255, 51, 0, 9});
    assert_pixels("a.tif", 1, 1, orange);
}

static void tiles_may_overhang_a_tiff(void **state) {
    (void)state;
    enum { TILE = 16, WIDTH = 19, HEIGHT = 2 };
    TIFF *file = start_tiff(WIDTH, HEIGHT, PHOTOMETRIC_MINISBLACK, 1, 16, SAMPLEFORMAT_UINT);
    TIFFSetField(file, TIFFTAG_TILEWIDTH, TILE);
    TIFFSetField(file, TIFFTAG_TILELENGTH, TILE);
    for (int left = 0; left < WIDTH; left += TILE) {
        uint16_t tile[TILE * TILE];
        for (int i = 0; i < TILE * TILE; i++)
            tile[i] = (uint16_t)((i / TILE * WIDTH + left + i % TILE) * 257);
        assert_true(TIFFWriteTile(file, tile, left, 0, 0, 0) > 0);
    }
    TIFFClose(file);
    uint8_t ramp[WIDTH * HEIGHT * 3];
    for (int i = 0; i < COUNT_OF(ramp); i++)
        ramp[i] = (uint8_t)(i / 3);
    assert_pixels("a.tif", WIDTH, HEIGHT, ramp);
}

static void tiffs_that_are_not_pictures_are_refused(void **state) {
    (void)state;
    finish_tiff(start_tiff(1, 1, PHOTOMETRIC_MINISBLACK, 1, 32, SAMPLEFORMAT_IEEEFP), (float[]){36.6F});
    assert_refused("a.tif", "beyond 0 to 1");
    TIFF *file = start_tiff(1, 1, PHOTOMETRIC_RGB, 3, 8, SAMPLEFORMAT_UINT);
    TIFFSetField(file, TIFFTAG_DNGVERSION, "\1\4\0");
    finish_tiff(file, (uint8_t[3]){0});
    assert_refused("a.tif", "raw file");
}

// 3 x 2. `colours` are the palette's blue, green and red, or the masks.
static void put_bmp(uint8_t bits, uint8_t compression, const char *colours, const char *rows, size_t size) {
    uint8_t bytes[128] = {
        'B', 'M', [10] = 66, [14] = 40, [18] = 3, [22] = 2, [26] = 1, [28] = bits, [30] = compression};
    memcpy(mempcpy(bytes + 54, colours, 12), rows, size);
    put_bytes("a.bmp", bytes, 66 + size);
}

static void bmps_of_every_kind_are_read(void **state) {
    (void)state;
    const char *palette = "\xFF\0\0\0\0\xFF\0\0\0\0\xFF";
    const uint8_t wanted[] = {255, 0, 0, 0, 255, 0, 0, 0, 255, 0, 255, 0, 0, 255, 0, 0, 255, 0};
    put_bmp(4, 0, palette, "\x11\x10\0\0\x21\0\0", 8);
    assert_pixels("a.bmp", 3, 2, wanted);
    put_bmp(16, 3, "\0\xF8\0\0\xE0\7\0\0\x1F\0\0", "\xE0\7\xE0\7\xE0\7\0\0\0\xF8\xE0\7\x1F\0\0", 16);
    assert_pixels("a.bmp", 3, 2, wanted);
    put_bmp(4, 2, palette, "\3\x11\0\0\0\3\x21\0\0\1", 10);
    assert_pixels("a.bmp", 3, 2, wanted);
    put_bmp(8, 1, palette, "\3\1\0\0\0\3\2\1\0\0\0\1", 12);
    assert_pixels("a.bmp", 3, 2, wanted);
    assert_int_equal(truncate("a.bmp", 72), 0);
    assert_refused("a.bmp", "cut off");
}

static void a_png_may_be_turned_after_its_pixels(void **state) {
    (void)state;
    uint8_t pixels[6 + IMAGE_SLACK] = {1, 2, 3, 4, 5, 6}, bytes[256];
    uint8_t chunk[38] = "\0\0\0\x1A"
                        "eXIfMM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x08";
    for (int i = 0; i < 4; i++)
        chunk[34 + i] = (uint8_t)(crc32(0, chunk + 4, 30) >> (24 - 8 * i));
    assert_true(image_write("a.png", &(Image){2, 1, pixels}, &error));
    size_t size = file_read_part("a.png", 0, bytes, sizeof bytes - sizeof chunk);
    memcpy(bytes + size - 12 + sizeof chunk, bytes + size - 12, 12);
    memcpy(bytes + size - 12, chunk, sizeof chunk);
    put_bytes("a.png", bytes, size + sizeof chunk);
    ImageHeader header;
    assert_true(image_inspect("a.png", false, &header, &error) && header.width == 1 && header.height == 2);
    assert_pixels("a.png", 1, 2, "\4\5\6\1\2\3");
}

static void put_webp(const char *path, const uint8_t *pixels, int side, bool lossless) {
    uint8_t *bytes;
    size_t size = lossless ? WebPEncodeLosslessRGB(pixels, side, side, side * 3, &bytes)
                           : WebPEncodeRGB(pixels, side, side, side * 3, 80, &bytes);
    put_bytes(path, bytes, size);
    WebPFree(bytes);
}

static void zeros_do_not_pass_for_the_rest_of_a_file(void **state) {
    (void)state;
    enum { SIDE = 48 };
    uint8_t pixels[SIDE * SIDE * 3 + IMAGE_SLACK];
    Random random = random_stream(1, 0);
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(i / 3 % SIDE * 4 + random_below(&random, 32));
    Image image = {SIDE, SIDE, pixels};
    assert_true(image_write("a.jpg", &image, &error) && image_write("a.png", &image, &error));
    put_webp("lossy.webp", pixels, SIDE, false);
    put_webp("lossless.webp", pixels, SIDE, true);
    const char *paths[] = {"a.jpg", "a.png", "lossy.webp", "lossless.webp"};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        off_t size = (off_t)file_size(paths[i]);
        assert_int_equal(truncate(paths[i], size + 100), 0); // zeros after a whole picture do no harm
        assert_true(image_inspect(paths[i], true, &(ImageHeader){0}, &error));
        for (int eighths = 7; eighths >= 0; eighths--) {
            assert_true(truncate(paths[i], size * eighths / 8) == 0 && truncate(paths[i], size) == 0);
            assert_refused(paths[i], "copy");
            assert_false(image_has_end(paths[i]));
        }
    }
}

// Grey, with a scan for each of the first `count` coefficients' two halves.
static void put_progressive(int count, bool arithmetic) {
    jpeg_scan_info scans[128];
    for (int i = 0; i < 2 * count; i++)
        scans[i] = (jpeg_scan_info){1, {0}, i % count, i % count, i >= count, i < count};
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct codec = {.err = jpeg_std_error(&errors)};
    FILE *file = fopen("a.jpg", "wb");
    assert_non_null(file);
    jpeg_create_compress(&codec);
    jpeg_stdio_dest(&codec, file);
    codec.image_width = codec.image_height = 1;
    codec.input_components = 1;
    codec.in_color_space = JCS_GRAYSCALE;
    jpeg_set_defaults(&codec);
    codec.arith_code = arithmetic;
    codec.scan_info = scans;
    codec.num_scans = 2 * count;
    jpeg_start_compress(&codec, TRUE);
    jpeg_write_scanlines(&codec, &(uint8_t *){(uint8_t[]){200}}, 1);
    jpeg_finish_compress(&codec);
    jpeg_destroy_compress(&codec);
    fclose(file);
}

static void scans_and_file_sizes_have_limits(void **state) {
    (void)state;
    put_progressive(51, false);
    assert_refused("a.jpg", "limit of 100 scans");
    put_progressive(50, false);
    assert_pixels("a.jpg", 1, 1, (uint8_t[]){200, 200, 200});
    assert_int_equal(truncate("a.jpg", ((off_t)1 << 30) + 1), 0);
    assert_refused("a.jpg", "limit of 1 GiB");
    assert_int_equal(truncate("a.jpg", ((off_t)4 << 30) + 1), 0);
    assert_refused("a.jpg", "limit of 4 GiB");
}

static void a_tiny_arithmetic_jpeg_may_not_claim_to_be_huge(void **state) {
    (void)state;
    put_progressive(1, true);
    assert_pixels("a.jpg", 1, 1, (uint8_t[]){200, 200, 200});
    uint8_t bytes[512];
    size_t size = file_read_part("a.jpg", 0, bytes, sizeof bytes);
    uint8_t *frame = memmem(bytes, size, "\xFF\xCA", 2);
    assert_non_null(frame);
    frame[5] = frame[7] = 0x3F; // the high bytes of its sides
    put_bytes("a.jpg", bytes, size);
    assert_refused("a.jpg", "cannot hold a photo of 16129 x 16129");
}

static void other_files_are_refused_by_name(void **state) {
    (void)state;
    static const struct {
        char start[32], name[16];
    } files[] = {{"\0\0\0\30ftypheic", "HEIC"},
                 {"\0\0\0\30ftypavif", "AVIF"},
                 {"GIF89a", "GIF"},
                 {"\xFF\x0A", "JPEG XL"},
                 {"II*\0\x10\0\0\0CR\2", "raw file"},
                 {"\r\n<!DOCTYPE html>", "web page"},
                 {"version https://git-lfs", "git lfs pull"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        put_bytes("a.jpg", files[i].start, sizeof files[i].start);
        assert_refused("a.jpg", files[i].name);
    }
    assert_true(image_awaits_conversion("b.HEIC"));
    assert_false(image_awaits_conversion("a.HEIC") || image_awaits_conversion("b.txt"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(tiffs_of_every_depth_are_read),
        WORKSPACE_TEST(tiles_may_overhang_a_tiff),
        WORKSPACE_TEST(tiffs_that_are_not_pictures_are_refused),
        WORKSPACE_TEST(bmps_of_every_kind_are_read),
        WORKSPACE_TEST(a_png_may_be_turned_after_its_pixels),
        WORKSPACE_TEST(zeros_do_not_pass_for_the_rest_of_a_file),
        WORKSPACE_TEST(scans_and_file_sizes_have_limits),
        WORKSPACE_TEST(a_tiny_arithmetic_jpeg_may_not_claim_to_be_huge),
        WORKSPACE_TEST(other_files_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
