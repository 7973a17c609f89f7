#include "data/codecs/format.h"

#include <stdlib.h>
#include <tiffio.h>

// Keeps an error's text in `user`; a warning has none.
static int on_message(TIFF *file, void *user, const char *module, const char *format, va_list arguments) {
    (void)file;
    (void)module;
    Error *cause = user;
    if (cause)
        vsnprintf(cause->message, sizeof cause->message, format, arguments);
    return 1;
}

static bool read_pixels(TIFF *file, Decoding *decoding, const Error *cause, Error *error) {
    size_t count = (size_t)decoding->width * decoding->height;
    uint32_t *words = malloc(count * sizeof *words);
    if (!words)
        return FAIL(error, "out of memory");
    // Asking for the file's own orientation gives the pixels as stored; libtiff can flip them but not turn them.
    bool ok = TIFFReadRGBAImageOriented(file, decoding->width, decoding->height, words, decoding->orientation, 1) ||
              FAIL(error, DAMAGED("TIFF"), cause->message);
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

bool decode_tiff(Decoding *decoding, Error *error) {
    Error cause = {"unknown cause"};
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_message, &cause);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_message, NULL);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)8 * IMAGE_MOST_PIXELS);
    TIFF *file = TIFFOpenExt(decoding->path, "rm", options);
    TIFFOpenOptionsFree(options);
    if (!file)
        return FAIL(error, DAMAGED("TIFF"), cause.message);
    uint32_t width = 0, height = 0;
    uint16_t orientation = 1;
    TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(file, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(file, TIFFTAG_ORIENTATION, &orientation);
    decoding->orientation = orientation;
    bool ok = decoding_set_size(decoding, width, height, error) &&
              (decoding->header_only || read_pixels(file, decoding, &cause, error));
    TIFFClose(file);
    return ok;
}
