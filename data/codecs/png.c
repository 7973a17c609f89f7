#include "data/codecs/format.h"

#include <png.h>
#include <string.h>
#include <zlib.h>

static void on_error(png_structp codec, const char *cause) {
    FILE *file = png_get_io_ptr(codec);
    if (file && feof(file))
        error_set(png_get_error_ptr(codec), CUT_OFF);
    else
        error_set(png_get_error_ptr(codec), DAMAGED("PNG"), cause);
    png_longjmp(codec, 1);
}

static void on_warning(png_structp codec, const char *cause) {
    (void)codec;
    (void)cause;
}

static bool ask_for_depth(png_structp codec, png_infop info, Error *error) {
    if (png_get_color_type(codec, info) != PNG_COLOR_TYPE_GRAY)
        return FAIL(error, "has colours, so it is only a picture of the depth; " SAVE_DEPTH);
    if (png_get_bit_depth(codec, info) != 16)
        return FAIL(error, "has %d bits a pixel, which hold no distances; " SAVE_DEPTH, png_get_bit_depth(codec, info));
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        png_set_swap(codec);
    return true;
}

// Not libpng's simplified reader, which takes 16-bit samples for linear light and brightens them.
static bool ask_for_colours(png_structp codec) {
    png_set_expand(codec);
    png_set_scale_16(codec);
    png_set_strip_alpha(codec);
    png_set_gray_to_rgb(codec);
    return true;
}

static bool read_pixels(png_structp codec, png_infop info, Decoding *decoding, Error *error) {
    if (!(decoding->as_depth ? ask_for_depth(codec, info, error) : ask_for_colours(codec)))
        return false;
    int passes = png_set_interlace_handling(codec);
    png_read_update_info(codec, info);
    if (!image_create(&decoding->image, decoding->width, decoding->height, error))
        return false;
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < decoding->height; y++)
            png_read_row(codec, decoding->image.pixels + y * png_get_rowbytes(codec, info), NULL);
    return true;
}

// Some editors put the EXIF block after the pixels, where libpng comes to it only by decoding them.
static void find_exif(Decoding *decoding) {
    enum { SIGNATURE = 8, CHECKSUM = 4 };
    uint8_t head[8]; // a chunk's length and name
    for (size_t at = SIGNATURE; decoding_peek(decoding, at, head, sizeof head);) {
        size_t length = png_get_uint_32(head);
        if (memcmp(head + 4, "eXIf", 4) == 0)
            decoding_peek_exif(decoding, at + sizeof head, length);
        if (memcmp(head + 4, "eXIf", 4) == 0 || memcmp(head + 4, "IEND", 4) == 0 || !head[4])
            return;
        at += sizeof head + length + CHECKSUM;
    }
}

static bool read_file(png_structp codec, png_infop info, Decoding *decoding, Error *error) {
    if (setjmp(png_jmpbuf(codec)))
        return false;
    png_init_io(codec, decoding->file);
    // Texts and profiles are passed over, whatever they would unpack to, and the limits on size are ours.
    png_set_keep_unknown_chunks(codec, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_chunk_malloc_max(codec, PNG_UINT_31_MAX);
    png_set_user_limits(codec, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(codec, info);
    if (!decoding_set_size(decoding, png_get_image_width(codec, info), png_get_image_height(codec, info), error))
        return false;
    find_exif(decoding);
    return decoding->header_only || read_pixels(codec, info, decoding, error);
}

bool decode_png(Decoding *decoding, Error *error) {
    png_structp codec = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, on_warning);
    png_infop info = png_create_info_struct(codec);
    bool ok = info ? read_file(codec, info, decoding, error) : FAIL(error, "out of memory");
    png_destroy_read_struct(&codec, &info, NULL);
    return ok;
}

static void on_write_error(png_structp codec, const char *cause) {
    error_set(png_get_error_ptr(codec), "%s", cause);
    png_longjmp(codec, 1);
}

// Photos have few repeats to search for, so coding only runs and differences is both quicker and smaller.
static bool write_file(png_structp codec, png_infop info, const Image *image, FILE *stream) {
    if (setjmp(png_jmpbuf(codec)))
        return false;
    png_init_io(codec, stream);
    png_set_filter(codec, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
    png_set_compression_strategy(codec, Z_RLE);
    png_set_IHDR(codec, info, (png_uint_32)image->width, (png_uint_32)image->height, 8, PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    png_write_info(codec, info);
    for (int y = 0; y < image->height; y++)
        png_write_row(codec, image->pixels + (size_t)y * image->width * 3);
    png_write_end(codec, info);
    return true;
}

bool encode_png(const Image *image, FILE *stream, Error *error) {
    png_structp codec = png_create_write_struct(PNG_LIBPNG_VER_STRING, error, on_write_error, on_warning);
    png_infop info = png_create_info_struct(codec);
    bool ok = info ? write_file(codec, info, image, stream) : FAIL(error, "out of memory");
    png_destroy_write_struct(&codec, &info);
    return ok;
}
