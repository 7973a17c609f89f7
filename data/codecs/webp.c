#include "base/memory.h"
#include "data/codecs/format.h"

#include <endian.h>
#include <string.h>
#include <webp/decode.h>

typedef struct {
    char name[4];
    uint32_t length; // little-endian
} Chunk;

// Reads the orientation, and finds where the pixels end. False unless the chunks are all there.
static bool walk_chunks(Decoding *decoding, size_t *pixels_end) {
    Chunk chunk;
    if (!decoding_peek(decoding, 0, &chunk, sizeof chunk))
        return false;
    size_t end = sizeof chunk + le32toh(chunk.length);
    for (size_t at = sizeof chunk + strlen("WEBP"); at + sizeof chunk <= end; at += at % 2) {
        if (!decoding_peek(decoding, at, &chunk, sizeof chunk) || !chunk.name[3])
            return false;
        size_t length = le32toh(chunk.length);
        at += sizeof chunk + length;
        if (at > decoding->file_size)
            return false;
        if (memcmp(chunk.name, "EXIF", 4) == 0)
            decoding_peek_exif(decoding, at - length, length);
        if (memcmp(chunk.name, "VP8", 3) == 0)
            *pixels_end = at;
    }
    return true;
}

// WebP has no checksum or end marker, and a plain picture may well end in zeros. But then it needs them all.
static bool is_filled_with_zeros(const Decoding *decoding, const uint8_t *bytes, size_t pixels_end) {
    if (!decoding_has_zeros_before(decoding, pixels_end))
        return false;
    WebPIDecoder *decoder = WebPINewDecoder(NULL);
    bool needless = WebPIUpdate(decoder, bytes, pixels_end - ZERO_RUN) == VP8_STATUS_OK;
    WebPIDelete(decoder);
    return needless;
}

static bool read_pixels(Decoding *decoding, size_t pixels_end, Error *error) {
    size_t size;
    int row = decoding->width * 3;
    uint8_t *bytes = decoding_load(decoding, &size, error);
    bool ok = bytes && (!is_filled_with_zeros(decoding, bytes, pixels_end) || FAIL(error, CUT_OFF)) &&
              image_create(&decoding->image, decoding->width, decoding->height, error) &&
              (WebPDecodeRGBInto(bytes, size, decoding->image.pixels, (size_t)row * decoding->height, row) ||
               FAIL(error, DAMAGED("WebP"), "it is cut off or damaged"));
    free(bytes);
    return ok;
}

bool decode_webp(Decoding *decoding, Error *error) {
    uint8_t start[SIGNATURE_SIZE];
    size_t size = fread(start, 1, sizeof start, decoding->file), pixels_end = 0;
    if (!walk_chunks(decoding, &pixels_end))
        return FAIL(error, CUT_OFF);
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(start, size, &features) != VP8_STATUS_OK)
        return FAIL(error, DAMAGED("WebP"), "its header is damaged");
    if (features.has_animation)
        return FAIL(error, "is an animation; save one frame as a picture");
    return decoding_set_size(decoding, features.width, features.height, error) &&
           (decoding->header_only || read_pixels(decoding, pixels_end, error));
}
