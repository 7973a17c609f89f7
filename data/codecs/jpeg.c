#include "base/files.h"
#include "base/memory.h"
#include "data/codecs/format.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>
#include <string.h>

enum { MOST_BUFFERED = 64 << 20 };

typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    bool may_lack_end; // some cameras omit the end marker; in a single scan, missing pixels are reported anyway
    uint8_t *inks;     // one row of a CMYK picture
    uint8_t *bytes;    // the whole file, or NULL
    size_t size;
    Error *error;
} Context;

static void on_error(j_common_ptr codec) {
    Context *context = (Context *)codec->err;
    char cause[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, cause);
    if (codec->err->msg_code == JWRN_JPEG_EOF || codec->err->msg_code == JWRN_HIT_MARKER)
        error_set(context->error, CUT_OFF);
    else
        error_set(context->error, codec->is_decompressor ? DAMAGED("JPEG") : "%s", cause);
    longjmp(context->escape, 1);
}

// libjpeg only warns when it makes pixels up.
static void on_message(j_common_ptr codec, int level) {
    int code = codec->err->msg_code;
    if (level < 0 && (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
                      (code == JWRN_JPEG_EOF && !((Context *)codec->err)->may_lack_end)))
        on_error(codec);
}

static struct jpeg_error_mgr *catch_errors(Context *context) {
    jpeg_std_error(&context->manager);
    context->manager.error_exit = on_error;
    context->manager.emit_message = on_message;
    return &context->manager;
}

static int choose_reduction(const Decoding *decoding) {
    bool exchanged = decoding->orientation >= 5;
    int width = exchanged ? decoding->wanted_height : decoding->wanted_width;
    int height = exchanged ? decoding->wanted_width : decoding->wanted_height;
    int reduction = width ? 8 : 1;
    while (reduction > 1 && (decoding->width / reduction < width || decoding->height / reduction < height))
        reduction /= 2;
    return reduction;
}

// Adobe's programs, and those that follow them, store inks inverted.
static void convert_inks(const uint8_t *inks, bool inverted, int width, uint8_t *row) {
    int flip = inverted ? 0 : 255;
    for (int x = 0; x < width; x++, inks += 4)
        for (int channel = 0; channel < 3; channel++)
            *row++ = (uint8_t)(((inks[channel] ^ flip) * (inks[3] ^ flip) + 127) / 255);
}

static bool read_pixels(struct jpeg_decompress_struct *codec, Context *context, Decoding *decoding) {
    bool inked = codec->num_components == 4;
    decoding->reduction = choose_reduction(decoding);
    codec->scale_denom = (unsigned)decoding->reduction;
    codec->out_color_space = inked ? JCS_CMYK : JCS_RGB;
    context->may_lack_end = !jpeg_has_multiple_scans(codec) && !codec->arith_code;
    jpeg_start_decompress(codec);
    Image *image = &decoding->image;
    if (!image_create(image, (int)codec->output_width, (int)codec->output_height, context->error))
        return false;
    context->inks = inked ? allocate(image->width, 4) : NULL;
    for (int y = 0; y < image->height; y++) {
        uint8_t *row = image->pixels + (size_t)y * image->width * 3;
        jpeg_read_scanlines(codec, inked ? &context->inks : &row, 1);
        if (inked)
            convert_inks(context->inks, codec->saw_Adobe_marker, image->width, row);
    }
    return true;
}

static bool decompress(struct jpeg_decompress_struct *codec, Context *context, Decoding *decoding) {
    if (setjmp(context->escape))
        return false;
    jpeg_create_decompress(codec);
    if (context->bytes)
        jpeg_mem_src(codec, context->bytes, context->size);
    else
        jpeg_stdio_src(codec, decoding->file);
    jpeg_save_markers(codec, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(codec, TRUE);
    jpeg_saved_marker_ptr marker = codec->marker_list;
    while (marker && (marker->data_length < 4 || memcmp(marker->data, "Exif", 4) != 0))
        marker = marker->next;
    if (marker)
        decoding_read_exif(decoding, marker->data, marker->data_length);
    return decoding_set_size(decoding, codec->image_width, codec->image_height, context->error) &&
           (decoding->header_only || read_pixels(codec, context, decoding));
}

bool decode_jpeg(Decoding *decoding, Error *error) {
    Context context = {.error = error};
    // libjpeg's quick Huffman decoder needs more bytes in hand than its own file reader mostly has.
    if (!decoding->header_only)
        context.bytes = file_read(decoding->path, MOST_BUFFERED, &context.size, error);
    struct jpeg_decompress_struct codec = {.err = catch_errors(&context)};
    bool ok = decompress(&codec, &context, decoding);
    jpeg_destroy_decompress(&codec);
    free(context.inks);
    free(context.bytes);
    return ok;
}

static bool compress(struct jpeg_compress_struct *codec, Context *context, const Image *image, FILE *stream) {
    enum { QUALITY = 95 };
    if (setjmp(context->escape))
        return false;
    jpeg_create_compress(codec);
    jpeg_stdio_dest(codec, stream);
    codec->image_width = (unsigned)image->width;
    codec->image_height = (unsigned)image->height;
    codec->input_components = 3;
    codec->in_color_space = JCS_RGB;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, QUALITY, TRUE);
    jpeg_start_compress(codec, TRUE);
    for (int y = 0; y < image->height; y++)
        jpeg_write_scanlines(codec, &(uint8_t *){image->pixels + (size_t)y * image->width * 3}, 1);
    jpeg_finish_compress(codec);
    return true;
}

bool encode_jpeg(const Image *image, FILE *stream, Error *error) {
    Context context = {.error = error};
    struct jpeg_compress_struct codec = {.err = catch_errors(&context)};
    bool ok = compress(&codec, &context, image, stream);
    jpeg_destroy_compress(&codec);
    return ok;
}
