#include "base/memory.h"
#include "data/codecs/format.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>
#include <string.h>

enum { MOST_SCANS = 100 }; // encoders write about ten, and each is a pass over the whole picture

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
                      code == JWRN_ARITH_BAD_CODE || (code == JWRN_JPEG_EOF && !((Context *)codec->err)->may_lack_end)))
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

// Inks are stored inverted. Pillow and OpenCV take them so even without Adobe's marker.
static void convert_inks(const uint8_t *inks, int width, uint8_t *row) {
    for (int x = 0; x < width; x++, inks += 4)
        for (int channel = 0; channel < 3; channel++)
            *row++ = (uint8_t)((inks[channel] * inks[3] + 127) / 255);
}

// Steps from marker to marker, starting inside the first scan. Zero if the end marker never comes.
static int count_scans(const uint8_t *at, const uint8_t *end) {
    enum { START_OF_SCAN = 0xDA };
    int scans = 1;
    while (scans <= MOST_SCANS) {
        at = at < end ? memchr(at, 0xFF, (size_t)(end - at)) : NULL;
        if (!at || ++at == end)
            return 0;
        if (*at == JPEG_EOI)
            break;
        scans += *at == START_OF_SCAN;
        bool has_length = *at >= 0xC0 && *at != 0xFF && (*at & 0xF8) != JPEG_RST0;
        if (has_length && end - at > 2)
            at += LESSER(at[1] << 8 | at[2], end - at);
    }
    return scans;
}

// Several scans are gathered in memory at full size, so they are looked over first. Huffman codes take a bit for each
// block. Arithmetic ones take next to nothing for a blank picture, which is let pass while it is quick to decode.
static bool check_scans(struct jpeg_decompress_struct *codec, const Context *context) {
    enum { BLOCK = 64, MOST_BLANK_PIXELS = 1 << 25 };
    const uint8_t *start = codec->src->next_input_byte;
    size_t size = codec->src->bytes_in_buffer, pixels = (size_t)codec->image_width * codec->image_height;
    int scans = count_scans(start, start + size);
    bool scant = 8 * size < pixels / BLOCK;
    if (scans > MOST_SCANS)
        return FAIL(context->error, "is over the limit of %d scans in a JPEG; save it again", MOST_SCANS);
    if (!scans || (scant && !codec->arith_code))
        return FAIL(context->error, CUT_OFF);
    return !scant || pixels <= MOST_BLANK_PIXELS ||
           FAIL(context->error,
                "%zu bytes cannot hold a photo of %u x %u; it is blank or damaged, so remove it or copy it again", size,
                codec->image_width, codec->image_height);
}

static bool read_pixels(struct jpeg_decompress_struct *codec, Context *context, Decoding *decoding) {
    bool inked = codec->num_components == 4;
    decoding->reduction = choose_reduction(decoding);
    codec->scale_denom = (unsigned)decoding->reduction;
    codec->out_color_space = inked ? JCS_CMYK : JCS_RGB;
    context->may_lack_end = !jpeg_has_multiple_scans(codec) && !codec->arith_code;
    if (!context->may_lack_end && !check_scans(codec, context))
        return false;
    jpeg_start_decompress(codec);
    Image *image = &decoding->image;
    if (!image_create(image, (int)codec->output_width, (int)codec->output_height, context->error))
        return false;
    context->inks = inked ? allocate(image->width, 4) : NULL;
    for (int y = 0; y < image->height; y++) {
        uint8_t *row = image->pixels + (size_t)y * image->width * 3;
        jpeg_read_scanlines(codec, inked ? &context->inks : &row, 1);
        if (inked)
            convert_inks(context->inks, image->width, row);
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
           (!context->bytes || read_pixels(codec, context, decoding));
}

// Takes over `bytes`. Without them, reads the header from the file.
static bool read_jpeg(Decoding *decoding, uint8_t *bytes, size_t size, Error *error) {
    Context context = {.bytes = bytes, .size = size, .error = error};
    struct jpeg_decompress_struct codec = {.err = catch_errors(&context)};
    bool ok = decompress(&codec, &context, decoding);
    jpeg_destroy_decompress(&codec);
    free(context.inks);
    free(bytes);
    return ok;
}

// Zeros are valid codes, so libjpeg would make pixels of those that a stopped copy leaves. One after 0xFF is data.
static size_t size_without_zeros(const uint8_t *bytes, size_t size) {
    while (size > 2 && bytes[size - 1] == 0 && bytes[size - 2] != 0xFF)
        size--;
    return size;
}

bool decode_jpeg(Decoding *decoding, Error *error) {
    enum { LARGE_FILE = 32 << 20 }; // worth loading only once its header has passed
    if ((decoding->header_only || decoding->file_size > LARGE_FILE) && !read_jpeg(decoding, NULL, 0, error))
        return false;
    if (decoding->header_only)
        return true;
    // libjpeg's quick Huffman decoder needs more bytes in hand than its own file reader mostly has.
    size_t size;
    uint8_t *bytes = decoding_load(decoding, &size, error);
    return bytes && read_jpeg(decoding, bytes, size_without_zeros(bytes, size), error);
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
