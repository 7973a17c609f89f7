#include "base/memory.h"
#include "data/codecs/format.h"

#include <math.h>
#include <string.h>
#include <tiffio.h>

#define MEASUREMENTS(kind) "holds " kind ", which have no set brightness; export it with 8 or 16 bits a channel"

typedef struct {
    TIFF *file;
    Error cause;
    bool made_up; // a mere warning has said that pixels, or tags such as the palette, are missing
    uint16_t photometric, bits, samples, format, planar;
    int colours;         // 1, 3 or 4; the samples after them are alpha or other bands
    size_t out_of_range; // floating-point samples
} Tiff;

static int on_error(TIFF *file, void *user, const char *module, const char *format, va_list arguments) {
    (void)file;
    (void)module;
    Error *cause = &((Tiff *)user)->cause;
    vsnprintf(cause->message, sizeof cause->message, format, arguments);
    return 1;
}

static int on_warning(TIFF *file, void *user, const char *module, const char *format, va_list arguments) {
    Tiff *tiff = user;
    on_error(file, user, module, format, arguments);
    tiff->made_up |= strcasestr(tiff->cause.message, "premature end") || strstr(tiff->cause.message, "IO error");
    return 1;
}

// libtiff's conversion clears room for a whole block before it finds that the file holds far less.
static bool large_block_decodes(TIFF *file) {
    enum { LARGE_BLOCK = 64 << 20 };
    bool tiled = TIFFIsTiled(file);
    tmsize_t size = tiled ? TIFFTileSize(file) : TIFFStripSize(file);
    void *block = size > LARGE_BLOCK ? malloc((size_t)size) : NULL;
    bool ok = !block || (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(file, 0, block, size) > 0;
    free(block);
    return ok;
}

// For palettes, YCbCr and Lab.
static bool read_converted(Tiff *tiff, Decoding *decoding, Error *error) {
    if (!large_block_decodes(tiff->file))
        return FAIL(error, DAMAGED("TIFF"), tiff->cause.message);
    size_t count = (size_t)decoding->width * decoding->height;
    uint32_t *words = malloc(count * sizeof *words);
    if (!words)
        return FAIL(error, "out of memory");
    // Asking for the file's own orientation gives the pixels as stored; libtiff can flip them but not turn them.
    bool ok =
        TIFFReadRGBAImageOriented(tiff->file, decoding->width, decoding->height, words, decoding->orientation, 1) ||
        FAIL(error, DAMAGED("TIFF"), tiff->cause.message);
    ok = ok && image_create(&decoding->image, decoding->width, decoding->height, error);
    for (size_t i = 0; ok && i < count; i++) {
        uint8_t *pixel = decoding->image.pixels + 3 * i;
        pixel[0] = TIFFGetR(words[i]);
        pixel[1] = TIFFGetG(words[i]);
        pixel[2] = TIFFGetB(words[i]);
    }
    free(words);
    return ok;
}

static double half_to_double(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    return (half >> 15 ? -1 : 1) * (exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24));
}

// From 0 to 1 in a picture.
static double sample_at(const Tiff *tiff, const void *row, size_t index) {
    if (tiff->format == SAMPLEFORMAT_IEEEFP)
        return tiff->bits == 16   ? half_to_double(((const uint16_t *)row)[index])
               : tiff->bits == 32 ? ((const float *)row)[index]
                                  : ((const double *)row)[index];
    if (tiff->bits == 16)
        return ((const uint16_t *)row)[index] / (double)UINT16_MAX;
    if (tiff->bits == 32)
        return ((const uint32_t *)row)[index] / (double)UINT32_MAX;
    unsigned packed = 0;
    for (size_t bit = index * tiff->bits; bit < (index + 1) * tiff->bits; bit++)
        packed = packed << 1 | (((const uint8_t *)row)[bit / 8] >> (7 - bit % 8) & 1);
    return packed / (double)((1U << tiff->bits) - 1);
}

static uint8_t level_at(Tiff *tiff, const uint8_t *row, size_t index) {
    if (tiff->bits == 8)
        return row[index];
    double value = sample_at(tiff, row, index);
    tiff->out_of_range += value > 1 || value < 0;
    return value >= 1 ? 255 : value > 0 ? (uint8_t)lrint(value * 255) : 0;
}

// Black ink comes last, and darkens what the other three have left.
static void put_colour(Tiff *tiff, const uint8_t *row, int colour, int width, uint8_t *pixels) {
    bool apart = tiff->planar == PLANARCONFIG_SEPARATE;
    int flip = tiff->photometric == PHOTOMETRIC_MINISWHITE || tiff->photometric == PHOTOMETRIC_SEPARATED ? 255 : 0;
    for (size_t x = 0; x < (size_t)width; x++, pixels += 3) {
        int level = level_at(tiff, row, apart ? x : x * tiff->samples + colour) ^ flip;
        if (tiff->colours == 1)
            memset(pixels, level, 3);
        else if (colour < 3)
            pixels[colour] = (uint8_t)level;
        else
            for (int i = 0; i < 3; i++)
                pixels[i] = (uint8_t)((pixels[i] * level + 127) / 255);
    }
}

// Fills the part of the image that the strip or tile at (`left`, `top`) covers.
static bool read_block(Tiff *tiff, uint8_t *block, int left, int top, int width, int height, Image *image) {
    TIFF *file = tiff->file;
    bool tiled = TIFFIsTiled(file);
    tmsize_t stride = tiled ? TIFFTileRowSize(file) : TIFFScanlineSize(file);
    for (int colour = 0; colour < tiff->colours; colour++) {
        if ((colour == 0 || tiff->planar == PLANARCONFIG_SEPARATE) &&
            (tiled ? TIFFReadTile(file, block, left, top, 0, colour)
                   : TIFFReadEncodedStrip(file, TIFFComputeStrip(file, top, colour), block, -1)) < stride * height)
            return false;
        for (int y = 0; y < height; y++)
            put_colour(tiff, block + y * stride, colour, width,
                       image->pixels + ((size_t)(top + y) * image->width + left) * 3);
    }
    return true;
}

// libtiff's own conversion darkens pixels by their alpha, and takes few depths.
static bool read_samples(Tiff *tiff, Decoding *decoding, Error *error) {
    Image *image = &decoding->image;
    bool tiled = TIFFIsTiled(tiff->file);
    uint32_t across = decoding->width, down = 0;
    TIFFGetFieldDefaulted(tiff->file, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &down);
    if (tiled)
        TIFFGetField(tiff->file, TIFFTAG_TILEWIDTH, &across);
    tmsize_t size = tiled ? TIFFTileSize(tiff->file) : TIFFStripSize(tiff->file);
    if (size <= 0 || !across || !down || (tiled && (uint64_t)across * down > IMAGE_MOST_PIXELS))
        return FAIL(error, DAMAGED("TIFF"), "its header is damaged");
    uint8_t *block = calloc((size_t)size, 1);
    bool ok = block ? image_create(image, decoding->width, decoding->height, error) : FAIL(error, "out of memory");
    for (int64_t top = 0; ok && top < image->height; top += down)
        for (int64_t left = 0; ok && left < image->width; left += across)
            ok = read_block(tiff, block, (int)left, (int)top, (int)LESSER(across, image->width - left),
                            (int)LESSER(down, image->height - top), image) ||
                 FAIL(error, DAMAGED("TIFF"), tiff->cause.message);
    free(block);
    // Highlights may pass 1, but not most of a picture.
    return ok && (tiff->out_of_range <= (size_t)image->width * image->height * tiff->colours / 2 ||
                  FAIL(error, MEASUREMENTS("floating-point numbers beyond 0 to 1")));
}

// Every block must lie in the file. These compressions take zeros for data, but never end in many.
static bool is_whole(TIFF *file, const Decoding *decoding) {
    uint16_t compression = 0;
    TIFFGetField(file, TIFFTAG_COMPRESSION, &compression);
    bool takes_zeros = compression == COMPRESSION_JPEG || compression == COMPRESSION_LZW ||
                       compression == COMPRESSION_PACKBITS || compression == COMPRESSION_ADOBE_DEFLATE ||
                       compression == COMPRESSION_DEFLATE || compression == COMPRESSION_ZSTD;
    uint64_t end = 0;
    for (uint32_t i = 0, count = TIFFIsTiled(file) ? TIFFNumberOfTiles(file) : TIFFNumberOfStrips(file); i < count;
         i++) {
        uint64_t size = TIFFGetStrileByteCount(file, i);
        if (!size)
            return false;
        end = GREATER(end, TIFFGetStrileOffset(file, i) + size);
    }
    return end <= decoding->file_size && !(takes_zeros && decoding_has_zeros_before(decoding, end));
}

static bool read_pixels(Tiff *tiff, Decoding *decoding, Error *error) {
    if (!is_whole(tiff->file, decoding))
        return FAIL(error, CUT_OFF);
    return (tiff->colours ? read_samples : read_converted)(tiff, decoding, error) &&
           (!tiff->made_up || FAIL(error, CUT_OFF));
}

// Most raw files are TIFFs whose first page is only a preview.
static bool is_raw(const Tiff *tiff) {
    uint32_t kind = 0;
    const uint8_t *version;
    TIFFGetField(tiff->file, TIFFTAG_SUBFILETYPE, &kind);
    return tiff->photometric == PHOTOMETRIC_CFA || TIFFGetField(tiff->file, TIFFTAG_DNGVERSION, &version) ||
           (kind & FILETYPE_REDUCEDIMAGE && TIFFGetField(tiff->file, TIFFTAG_SUBIFD, &(uint16_t){0}, &(uint64_t *){0}));
}

static bool read_layout(Tiff *tiff, Error *error) {
    TIFFGetField(tiff->file, TIFFTAG_PHOTOMETRIC, &tiff->photometric);
    TIFFGetFieldDefaulted(tiff->file, TIFFTAG_BITSPERSAMPLE, &tiff->bits);
    TIFFGetFieldDefaulted(tiff->file, TIFFTAG_SAMPLESPERPIXEL, &tiff->samples);
    TIFFGetFieldDefaulted(tiff->file, TIFFTAG_SAMPLEFORMAT, &tiff->format);
    TIFFGetFieldDefaulted(tiff->file, TIFFTAG_PLANARCONFIG, &tiff->planar);
    if (is_raw(tiff))
        return FAIL(error, RAW_FILE);
    if (tiff->photometric <= PHOTOMETRIC_MINISBLACK)
        tiff->colours = 1;
    else if (tiff->photometric == PHOTOMETRIC_RGB || tiff->photometric == PHOTOMETRIC_SEPARATED)
        tiff->colours = tiff->photometric == PHOTOMETRIC_RGB ? 3 : 4;
    if (tiff->colours && tiff->format == SAMPLEFORMAT_INT)
        return FAIL(error, MEASUREMENTS("signed numbers"));
    int bits = tiff->bits;
    bool known =
        tiff->format == SAMPLEFORMAT_IEEEFP ? bits == 16 || bits == 32 || bits == 64 : bits <= 16 || bits == 32;
    return (known && bits && tiff->samples >= tiff->colours) ||
           FAIL(error, "is a TIFF of %d channels of %d bits; export it as RGB with 8 or 16 bits a channel",
                tiff->samples, bits);
}

bool decode_tiff(Decoding *decoding, Error *error) {
    Tiff tiff = {.cause = {"unknown cause"}, .photometric = UINT16_MAX};
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, &tiff);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, &tiff);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)8 * IMAGE_MOST_PIXELS);
    tiff.file = TIFFOpenExt(decoding->path, "rmO", options); // O: the list of blocks is read only when needed
    TIFFOpenOptionsFree(options);
    if (!tiff.file)
        return FAIL(error, DAMAGED("TIFF"), tiff.cause.message);
    uint32_t width = 0, height = 0;
    uint16_t orientation = 1;
    TIFFGetField(tiff.file, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff.file, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(tiff.file, TIFFTAG_ORIENTATION, &orientation);
    decoding->orientation = orientation;
    bool ok = read_layout(&tiff, error) && decoding_set_size(decoding, width, height, error) &&
              (decoding->header_only || read_pixels(&tiff, decoding, error));
    TIFFClose(tiff.file);
    return ok;
}
