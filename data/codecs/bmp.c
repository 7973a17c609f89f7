#include "data/codecs/format.h"

#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

// stb_image reads zeros past the end of a file, so we watch for it.
typedef struct {
    FILE *file;
    bool ran_out;
} Source;

static int on_read(void *user, char *bytes, int size) {
    Source *source = user;
    int count = (int)fread(bytes, 1, (size_t)size, source->file);
    source->ran_out |= count == 0;
    return count;
}

static void on_skip(void *user, int count) {
    Source *source = user;
    source->ran_out |= fseek(source->file, count, SEEK_CUR) != 0;
}

static int on_end(void *user) {
    return feof(((Source *)user)->file);
}

bool decode_bmp(Decoding *decoding, Error *error) {
    int width, height, channels;
    if (!stbi_info_from_file(decoding->file, &width, &height, &channels))
        return FAIL(error, DAMAGED("BMP"), "it is compressed, or its header is damaged");
    if (!decoding_set_size(decoding, width, llabs(height), error))
        return false;
    if (decoding->header_only)
        return true;
    Source source = {decoding->file, false};
    stbi_io_callbacks callbacks = {on_read, on_skip, on_end};
    uint8_t *pixels = stbi_load_from_callbacks(&callbacks, &source, &width, &height, &channels, 3);
    if (!pixels)
        return FAIL(error, DAMAGED("BMP"), stbi_failure_reason());
    bool ok = source.ran_out ? FAIL(error, CUT_OFF) : image_create(&decoding->image, width, height, error);
    if (ok)
        memcpy(decoding->image.pixels, pixels, (size_t)width * height * 3);
    stbi_image_free(pixels);
    return ok;
}
