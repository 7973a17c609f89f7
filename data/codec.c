#include "data/codec.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codecs/format.h"
#include "data/depth.h"

#include <errno.h>
#include <libexif/exif-data.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_GIGABYTES = 4, MOST_LOADED_GIGABYTES = 1, MOST_EXIF_BYTES = 1 << 16 };

static bool check_file_size(const Decoding *decoding, int gigabytes, Error *error) {
    return decoding->file_size <= (uint64_t)gigabytes << 30 ||
           FAIL(error, "%zu bytes is over the limit of %d GiB for such an image; cut it into tiles",
                decoding->file_size, gigabytes);
}

uint8_t *decoding_load(const Decoding *decoding, size_t *size, Error *error) {
    if (!check_file_size(decoding, MOST_LOADED_GIGABYTES, error))
        return NULL;
    *size = decoding->file_size;
    uint8_t *bytes = prefer_huge_pages(malloc(*size), *size);
    if (!bytes)
        return FAIL_NULL(error, "out of memory");
    if (decoding_peek(decoding, 0, bytes, *size))
        return bytes;
    free(bytes);
    return FAIL_NULL(error, "could not be read to its end; check the disk, and that nothing is writing to it");
}

bool decoding_peek(const Decoding *decoding, size_t offset, void *bytes, size_t size) {
    return pread(fileno(decoding->file), bytes, size, (off_t)offset) == (ssize_t)size;
}

bool decoding_has_zeros_before(const Decoding *decoding, size_t end) {
    static const uint8_t zeros[ZERO_RUN];
    uint8_t tail[ZERO_RUN];
    return end >= ZERO_RUN && decoding_peek(decoding, end - ZERO_RUN, tail, ZERO_RUN) && !memcmp(tail, zeros, ZERO_RUN);
}

bool decoding_set_size(Decoding *decoding, int64_t width, int64_t height, Error *error) {
    decoding->width = (int)width;
    decoding->height = (int)height;
    return image_check_size(width, height, error);
}

void decoding_read_exif(Decoding *decoding, const uint8_t *bytes, size_t size) {
    static const uint8_t signature[6] = "Exif";
    size_t missing = size >= sizeof signature && memcmp(bytes, signature, 4) == 0 ? 0 : sizeof signature;
    uint8_t *block = allocate(sizeof signature + size, 1);
    memcpy(block, signature, missing);
    memcpy(block + missing, bytes, size);
    ExifData *data = exif_data_new();
    exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    exif_data_load_data(data, block, (unsigned)(missing + size));
    ExifEntry *entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) {
        int value = exif_get_short(entry->data, exif_data_get_byte_order(data));
        decoding->orientation = value >= 1 && value <= 8 ? value : 1;
    }
    exif_data_unref(data);
    free(block);
}

void decoding_peek_exif(Decoding *decoding, size_t offset, size_t size) {
    size = LESSER(size, MOST_EXIF_BYTES);
    uint8_t *bytes = allocate(size + 1, 1);
    if (decoding_peek(decoding, offset, bytes, size))
        decoding_read_exif(decoding, bytes, size);
    free(bytes);
}

static bool is_tiff(const char *start) {
    bool canon_raw = memcmp(start + 8, "CR\2", 3) == 0;
    return !canon_raw && (memcmp(start, "II*\0", 4) == 0 || memcmp(start, "MM\0*", 4) == 0 ||
                          memcmp(start, "II+\0", 4) == 0 || memcmp(start, "MM\0+", 4) == 0);
}

static bool decode_by_content(Decoding *decoding, Error *error) {
    char start[SIGNATURE_SIZE + 1] = {0};
    if (fread(start, 1, SIGNATURE_SIZE, decoding->file) == 0)
        return FAIL(error, "the file is empty; copy it again from its source");
    if (fseek(decoding->file, 0, SEEK_SET) != 0)
        return FAIL(error, "%s", strerror(errno));
    if (decoding->as_depth && memcmp(start, "\x89PNG", 4) != 0)
        return FAIL(error, "is not a PNG; " SAVE_DEPTH);
    if (memcmp(start, "\xFF\xD8\xFF", 3) == 0)
        return decode_jpeg(decoding, error);
    if (memcmp(start, "\x89PNG", 4) == 0)
        return decode_png(decoding, error);
    if (memcmp(start, "BM", 2) == 0)
        return decode_bmp(decoding, error);
    if (is_tiff(start))
        return decode_tiff(decoding, error);
    if (memcmp(start, "RIFF", 4) == 0 && memcmp(start + 8, "WEBP", 4) == 0)
        return decode_webp(decoding, error);
    return refuse_foreign(start, error);
}

static bool decode(Decoding *decoding, Error *error) {
    decoding->orientation = decoding->reduction = 1;
    struct stat status = {0};
    if (stat(decoding->path, &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL(error, "%s: is not an image file", decoding->path);
    decoding->file = fopen(decoding->path, "rbe");
    if (!decoding->file)
        return FAIL(error, "%s: %s", decoding->path, strerror(errno));
    decoding->file_size = (size_t)status.st_size;
    bool ok = check_file_size(decoding, MOST_GIGABYTES, error) && decode_by_content(decoding, error);
    fclose(decoding->file);
    if (!ok) {
        free(decoding->image.pixels);
        error_prefix(error, "%s", decoding->path);
    }
    return ok;
}

// An orientation says how to get the upright picture: exchange the axes, then mirror them.
typedef struct {
    bool exchange, mirror_x, mirror_y;
} Turn;

static Turn turn_of(int orientation) {
    static const Turn turns[] = {{0, 0, 0}, {0, 1, 0}, {0, 1, 1}, {0, 0, 1},
                                 {1, 0, 0}, {1, 1, 0}, {1, 1, 1}, {1, 0, 1}};
    return turns[orientation - 1];
}

Box box_turn_upright(Box box, const ImageHeader *header) {
    Turn turn = turn_of(header->orientation);
    float width = (float)header->width, height = (float)header->height;
    if (turn.exchange)
        box = (Box){box.top, box.left, box.bottom, box.right};
    if (turn.mirror_x)
        box = (Box){width - box.right, box.top, width - box.left, box.bottom};
    if (turn.mirror_y)
        box = (Box){box.left, height - box.bottom, box.right, height - box.top};
    return box;
}

// Takes over `stored`.
static bool turn_upright(Image stored, int orientation, Image *image, Error *error) {
    *image = stored;
    if (orientation == 1)
        return true;
    Turn turn = turn_of(orientation);
    int width = turn.exchange ? stored.height : stored.width, height = turn.exchange ? stored.width : stored.height;
    bool ok = image_create(image, width, height, error);
    size_t across = turn.exchange ? stored.width : 1, down = turn.exchange ? 1 : stored.width;
    for (int y = 0; ok && y < height; y++)
        for (int x = 0; x < width; x++) {
            size_t from = (turn.mirror_x ? width - 1 - x : x) * across + (turn.mirror_y ? height - 1 - y : y) * down;
            memcpy(image->pixels + ((size_t)y * width + x) * 3, stored.pixels + from * 3, 3);
        }
    free(stored.pixels);
    return ok;
}

bool image_inspect(const char *path, bool decode_pixels, ImageHeader *header, Error *error) {
    Decoding decoding = {.path = path, .header_only = !decode_pixels, .wanted_width = 1, .wanted_height = 1};
    if (!decode(&decoding, error))
        return false;
    free(decoding.image.pixels);
    bool exchange = turn_of(decoding.orientation).exchange;
    *header = (ImageHeader){exchange ? decoding.height : decoding.width, exchange ? decoding.width : decoding.height,
                            decoding.orientation};
    return true;
}

bool image_has_end(const char *path) {
    char end[8];
    size_t size = file_size(path);
    return size >= sizeof end && file_read_part(path, size - sizeof end, end, sizeof end) == sizeof end &&
           (memcmp(end + sizeof end - 2, "\xFF\xD9", 2) == 0 || memcmp(end, "IEND", 4) == 0);
}

bool image_read(const char *path, Image *image, Error *error) {
    *image = (Image){0};
    Decoding decoding = {.path = path};
    return decode(&decoding, error) && turn_upright(decoding.image, decoding.orientation, image, error);
}

bool image_read_resized(const char *path, int width, int height, Resize method, Image *image, Error *error) {
    *image = (Image){0};
    Decoding decoding = {.path = path, .wanted_width = width, .wanted_height = height};
    if (!image_check_size(width, height, error) || !decode(&decoding, error))
        return false;
    // Resizing comes before turning, which then has fewer pixels to move.
    bool exchange = turn_of(decoding.orientation).exchange, ok = true;
    int columns = exchange ? height : width, rows = exchange ? width : height;
    double right = (double)decoding.width / decoding.reduction, bottom = (double)decoding.height / decoding.reduction;
    Image stored = decoding.image;
    if (right != columns || bottom != rows) {
        ok = resize_part(&decoding.image, right, bottom, columns, rows, method, &stored, error);
        free(decoding.image.pixels);
    }
    return ok && turn_upright(stored, decoding.orientation, image, error);
}

bool depth_read(const char *path, DepthImage *depth, Error *error) {
    *depth = (DepthImage){0};
    Decoding decoding = {.path = path, .as_depth = true};
    if (!decode(&decoding, error))
        return false;
    if (decoding.orientation != 1) {
        free(decoding.image.pixels);
        return FAIL(error, "%s: has been turned (EXIF orientation %d); " SAVE_DEPTH, path, decoding.orientation);
    }
    *depth = (DepthImage){decoding.width, decoding.height, (uint16_t *)decoding.image.pixels};
    return true;
}

char *encode_in_memory(const Image *image, Encoder encode, size_t *size, Error *error) {
    char *bytes = NULL;
    FILE *stream = open_memstream(&bytes, size);
    bool ok = stream && encode(image, stream, error);
    if (!stream || fclose(stream) != 0)
        ok = FAIL(error, "%s", strerror(errno));
    if (ok)
        return bytes;
    free(bytes);
    return NULL;
}

bool image_write(const char *path, const Image *image, Error *error) {
    bool png = text_ends_with(path, ".png");
    if (!png && !text_ends_with(path, ".jpg") && !text_ends_with(path, ".jpeg"))
        return FAIL(error, "%s: pictures are written as .png or .jpg; name it so", path);
    size_t size;
    char *bytes = encode_in_memory(image, png ? encode_png : encode_jpeg, &size, error);
    if (!bytes)
        error_prefix(error, "%s", path);
    bool ok = bytes && file_write(path, bytes, size, error);
    free(bytes);
    return ok;
}
