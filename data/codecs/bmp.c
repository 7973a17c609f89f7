// BMP has no library of its own, and stb_image takes no run-length files and misreads old palettes.
#include "base/memory.h"
#include "data/codecs/format.h"

#include <endian.h>
#include <string.h>

enum { FILE_HEADER = 14, OLDEST_HEADER = 12, MASKS_AT = 54, HEADER_READ = MASKS_AT + 12 };
enum { PLAIN, RUNS_OF_BYTES, RUNS_OF_NIBBLES, MASKED, MASKED_WITH_ALPHA = 6 };

typedef struct {
    int64_t width, height; // a negative height puts the top row first
    size_t palette_at, pixels_at;
    unsigned bits, compression, entry_size;
    uint32_t masks[3];        // above 8 bits: red, green and blue
    uint8_t palette[256 * 4]; // otherwise; blue first
} Header;

static uint32_t number_at(const uint8_t *bytes, size_t size) {
    uint32_t number = 0;
    memcpy(&number, bytes, size);
    return le32toh(number);
}

static bool parse_header(const uint8_t *bytes, Header *header) {
    size_t size = number_at(bytes + FILE_HEADER, 4);
    bool old = size == OLDEST_HEADER;
    *header = (Header){.width = (int32_t)number_at(bytes + 18, old ? 2 : 4),
                       .height = (int32_t)(old ? number_at(bytes + 20, 2) : number_at(bytes + 22, 4)),
                       .palette_at = FILE_HEADER + size,
                       .pixels_at = number_at(bytes + 10, 4),
                       .bits = bytes[old ? 24 : 28],
                       .compression = old ? PLAIN : number_at(bytes + 30, 4),
                       .entry_size = old ? 3 : 4};
    unsigned bits = header->bits, depth = bits == 16 ? 5 : 8;
    bool masked = header->compression == MASKED || header->compression == MASKED_WITH_ALPHA;
    for (size_t i = 0; i < 3; i++) {
        header->masks[i] = masked ? number_at(bytes + MASKS_AT + 4 * i, 4) : ((1U << depth) - 1) << (2 - i) * depth;
        if (!header->masks[i])
            return false;
    }
    return (masked || header->compression <= RUNS_OF_NIBBLES) && header->pixels_at >= header->palette_at && bits &&
           (8 % bits == 0 || bits == 16 || bits == 24 || bits == 32);
}

static uint8_t level_under(uint32_t word, uint32_t mask) {
    int shift = __builtin_ctz(mask);
    uint64_t level = (word & mask) >> shift, most = mask >> shift;
    return (uint8_t)(most == 255 ? level : (level * 255 + most / 2) / most);
}

// `stored` is the file's row number `y`, and may be read a word past its end.
static void convert_row(const Header *header, const uint8_t *stored, size_t bits, int y, Image *image) {
    uint8_t *pixel = image->pixels + (size_t)(header->height < 0 ? y : image->height - 1 - y) * image->width * 3;
    for (size_t bit = 0; bit < image->width * bits; bit += bits, pixel += 3) {
        if (bits > 8) {
            uint32_t word = number_at(stored + bit / 8, 4);
            for (int i = 0; i < 3; i++)
                pixel[i] = level_under(word, header->masks[i]);
        } else {
            size_t index = stored[bit / 8] >> (8 - bits - bit % 8) & ((1U << bits) - 1);
            for (int i = 0; i < 3; i++)
                pixel[i] = header->palette[index * header->entry_size + 2 - i];
        }
    }
}

// Fills `indices` in the file's order of rows. False if the mark that ends the picture never comes.
static bool expand_runs(const Decoding *decoding, bool nibbles, uint8_t *indices) {
    enum { END_OF_ROW, END_OF_PICTURE, JUMP };
    uint8_t code[2], values[256];
    for (int64_t x = 0, y = 0; y <= decoding->height && fread(code, 2, 1, decoding->file) == 1;) {
        bool repeated = code[0] != 0;
        if (!repeated && code[1] == END_OF_PICTURE)
            return true;
        if (!repeated && code[1] <= JUMP) {
            bool jump = code[1] == JUMP;
            if (jump && fread(code, 2, 1, decoding->file) != 1)
                return false;
            x = jump ? x + code[0] : 0;
            y += jump ? code[1] : 1;
            continue;
        }
        int count = code[!repeated], size = nibbles ? DIVIDE_UP(count, 2) : count;
        if (repeated)
            memset(values, code[1], (size_t)size);
        else if (fread(values, (size_t)ROUND_UP(size, 2), 1, decoding->file) != 1)
            return false;
        for (int i = 0; i < count && x < decoding->width && y < decoding->height; i++, x++)
            indices[y * decoding->width + x] = nibbles ? values[i / 2] >> (i % 2 ? 0 : 4) & 15 : values[i];
    }
    return false;
}

static bool read_runs(Decoding *decoding, const Header *header, Error *error) {
    uint8_t *indices = calloc((size_t)decoding->width, (size_t)decoding->height);
    if (!indices)
        return FAIL(error, "out of memory");
    bool ok = (expand_runs(decoding, header->compression == RUNS_OF_NIBBLES, indices) || FAIL(error, CUT_OFF)) &&
              image_create(&decoding->image, decoding->width, decoding->height, error);
    for (int y = 0; ok && y < decoding->height; y++)
        convert_row(header, indices + (size_t)y * decoding->width, 8, y, &decoding->image);
    free(indices);
    return ok;
}

static bool read_rows(Decoding *decoding, const Header *header, Error *error) {
    size_t size = DIVIDE_UP((size_t)decoding->width * header->bits, 8), stride = ROUND_UP(size, 4);
    if (header->pixels_at + stride * (decoding->height - 1) + size > decoding->file_size)
        return FAIL(error, CUT_OFF);
    uint8_t *row = allocate(stride + sizeof(uint32_t), 1);
    bool ok = image_create(&decoding->image, decoding->width, decoding->height, error);
    for (int y = 0; ok && y < decoding->height; y++) {
        ok = fread(row, 1, stride, decoding->file) >= size || FAIL(error, CUT_OFF);
        convert_row(header, row, header->bits, y, &decoding->image);
    }
    free(row);
    return ok;
}

bool decode_bmp(Decoding *decoding, Error *error) {
    uint8_t bytes[HEADER_READ] = {0};
    Header header;
    if (fread(bytes, 1, sizeof bytes, decoding->file) < FILE_HEADER + OLDEST_HEADER)
        return FAIL(error, CUT_OFF);
    if (!parse_header(bytes, &header))
        return FAIL(error, DAMAGED("BMP"), "its header is damaged, or of a rare kind");
    if (!decoding_set_size(decoding, header.width, llabs(header.height), error))
        return false;
    if (decoding->header_only)
        return true;
    size_t palette_size = LESSER(sizeof header.palette, header.pixels_at - header.palette_at);
    if (!decoding_peek(decoding, header.palette_at, header.palette, palette_size) ||
        fseek(decoding->file, (long)header.pixels_at, SEEK_SET) != 0)
        return FAIL(error, CUT_OFF);
    bool runs = header.compression == RUNS_OF_BYTES || header.compression == RUNS_OF_NIBBLES;
    return (runs ? read_runs : read_rows)(decoding, &header, error);
}
