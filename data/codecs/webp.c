#include "base/files.h"
#include "base/memory.h"
#include "data/codecs/format.h"

#include <endian.h>
#include <string.h>
#include <webp/decode.h>

static void find_exif(Decoding *decoding, const uint8_t *bytes, size_t size) {
    enum { FILE_HEADER = 12, CHUNK_HEADER = 8 };
    for (size_t at = FILE_HEADER; at + CHUNK_HEADER <= size;) {
        uint32_t word;
        memcpy(&word, bytes + at + 4, sizeof word);
        size_t length = LESSER(le32toh(word), size - at - CHUNK_HEADER);
        if (memcmp(bytes + at, "EXIF", 4) == 0)
            decoding_read_exif(decoding, bytes + at + CHUNK_HEADER, length);
        at += CHUNK_HEADER + length + length % 2;
    }
}

static bool decode_bytes(Decoding *decoding, const uint8_t *bytes, size_t size, Error *error) {
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(bytes, size, &features) != VP8_STATUS_OK)
        return FAIL(error, DAMAGED("WebP"), "its header is damaged");
    if (features.has_animation)
        return FAIL(error, "is an animation; save one frame as a picture");
    find_exif(decoding, bytes, size);
    if (!decoding_set_size(decoding, features.width, features.height, error))
        return false;
    if (decoding->header_only)
        return true;
    int row = features.width * 3;
    return image_create(&decoding->image, features.width, features.height, error) &&
           (WebPDecodeRGBInto(bytes, size, decoding->image.pixels, (size_t)row * features.height, row) ||
            FAIL(error, DAMAGED("WebP"), "it is cut off or damaged"));
}

bool decode_webp(Decoding *decoding, Error *error) {
    size_t size;
    uint8_t *bytes = file_read(decoding->path, (size_t)4 * IMAGE_MOST_PIXELS, &size, error);
    bool ok = bytes && decode_bytes(decoding, bytes, size, error);
    free(bytes);
    return ok;
}
