#include "nn/formats/safetensors.h"

#include "base/files.h"
#include "base/memory.h"

#include <stdint.h>
#include <string.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are little-endian");

enum { LENGTH_SIZE = 8, CHECKSUM_DIGITS = 8, LARGEST_HEADER = 64 << 20 };
#define LARGEST_FILE ((size_t)4 << 30)
#define CHECKSUM_KIND "crc32:"
#define BLANK_CHECKSUM "00000000"

// Quotes inside JSON strings are escaped, so no class name or cfg can pass for this.
static char *checksum_digits(char *bytes, size_t data_start) {
    static const char key[] = "\"checksum\":\"" CHECKSUM_KIND;
    char *found = memmem(bytes, data_start - CHECKSUM_DIGITS, key, strlen(key));
    return found ? found + strlen(key) : NULL;
}

// Of the whole file, with its own digits taken as zeros.
static void checksum(const char *bytes, size_t size, const char *digits, char text[CHECKSUM_DIGITS + 1]) {
    size_t before = (size_t)(digits - bytes);
    uLong sum = crc32_z(0, (const Bytef *)bytes, before);
    sum = crc32_z(sum, (const Bytef *)BLANK_CHECKSUM, CHECKSUM_DIGITS);
    sum = crc32_z(sum, (const Bytef *)digits + CHECKSUM_DIGITS, size - before - CHECKSUM_DIGITS);
    snprintf(text, CHECKSUM_DIGITS + 1, "%08x", (uint32_t)sum);
}

static json_t *shape_json(const int *sides, int rank, size_t *count) {
    json_t *shape = json_array();
    *count = 1;
    for (int i = 0; i < rank; i++) {
        json_array_append_new(shape, json_integer(sides[i]));
        *count *= (size_t)sides[i];
    }
    return shape;
}

SafetensorsWriter safetensors_begin(json_t *metadata) {
    json_object_set_new(metadata, "checksum", json_string(CHECKSUM_KIND BLANK_CHECKSUM));
    return (SafetensorsWriter){.header = json_pack("{so}", "__metadata__", metadata)};
}

void safetensors_add(SafetensorsWriter *writer, const char *name, const int *sides, int rank, const float *values) {
    size_t count, start = writer->data_size;
    json_t *shape = shape_json(sides, rank, &count);
    writer->data_size += count * sizeof(float);
    json_object_set_new(writer->header, name,
                        json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets", (json_int_t)start,
                                  (json_int_t)writer->data_size));
    APPEND(writer->spans, writer->span_count, (struct Span){values, count});
}

size_t safetensors_size(const SafetensorsWriter *writer) {
    size_t text_size = json_dumpb(writer->header, NULL, 0, JSON_COMPACT);
    return LENGTH_SIZE + ROUND_UP(text_size, LENGTH_SIZE) + writer->data_size;
}

bool safetensors_write(const SafetensorsWriter *writer, const char *path, Error *error) {
    size_t size = safetensors_size(writer), data_start = size - writer->data_size;
    uint64_t header_size = data_start - LENGTH_SIZE;
    if (size > LARGEST_FILE || header_size > LARGEST_HEADER)
        return FAIL(error, "%s: would be over the limit of %zu bytes, or of %d for its header", path, LARGEST_FILE,
                    LARGEST_HEADER);
    char *bytes = malloc(size);
    if (!bytes)
        return FAIL(error, "%s: there is not enough memory to write %zu bytes", path, size);
    memcpy(bytes, &header_size, LENGTH_SIZE);
    memset(bytes + LENGTH_SIZE, ' ', header_size);
    json_dumpb(writer->header, bytes + LENGTH_SIZE, header_size, JSON_COMPACT);
    char *next = bytes + data_start;
    for (int i = 0; i < writer->span_count; i++)
        next = mempcpy(next, writer->spans[i].values, writer->spans[i].count * sizeof(float));
    char *digits = checksum_digits(bytes, data_start), sum[CHECKSUM_DIGITS + 1];
    checksum(bytes, size, digits, sum);
    memcpy(digits, sum, CHECKSUM_DIGITS);
    bool ok = file_write(path, bytes, size, error);
    free(bytes);
    return ok;
}

void safetensors_end(SafetensorsWriter *writer) {
    json_decref(writer->header);
    free(writer->spans);
}

bool safetensors_open(Safetensors *file, const char *path, Error *error) {
    *file = (Safetensors){.path = path};
    uint64_t header_size = 0;
    file_read_part(path, 0, &header_size, LENGTH_SIZE);
    if (header_size > LARGEST_HEADER)
        return FAIL(error, "%s: is damaged: its header claims to be over the limit of %d bytes", path, LARGEST_HEADER);
    file->bytes = file_read(path, LARGEST_FILE, &file->size, error);
    if (!file->bytes)
        return false;
    file->data_start = LENGTH_SIZE + header_size;
    if (file->data_start > file->size)
        return FAIL(error, "%s: is cut short, inside its header; copy it again", path);
    json_error_t cause;
    file->header = json_loadb(file->bytes + LENGTH_SIZE, header_size, JSON_REJECT_DUPLICATES, &cause);
    return file->header || FAIL(error, "%s: is damaged: its header is not JSON (%s); copy it again", path, cause.text);
}

void safetensors_close(Safetensors *file) {
    json_decref(file->header);
    free(file->bytes);
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
}

static size_t data_offset(const json_t *tensor, int which) {
    return (size_t)json_integer_value(json_array_get(json_object_get(tensor, "data_offsets"), which));
}

bool safetensors_verify(const Safetensors *file, Error *error) {
    size_t data_size = 0;
    const char *name;
    json_t *tensor;
    json_object_foreach(file->header, name, tensor) data_size = GREATER(data_size, data_offset(tensor, 1));
    if (data_size > file->size - file->data_start)
        return FAIL(error, "%s: is cut short: it has %zu of its %zu bytes; copy it again", file->path, file->size,
                    file->data_start + data_size);
    char *digits = checksum_digits(file->bytes, file->data_start), sum[CHECKSUM_DIGITS + 1];
    if (digits)
        checksum(file->bytes, file->size, digits, sum);
    return (digits && memcmp(digits, sum, CHECKSUM_DIGITS) == 0) ||
           FAIL(error, "%s: is damaged, or was changed after it was written: its checksum is wrong; copy it again",
                file->path);
}

bool safetensors_has(const Safetensors *file, const char *name) {
    return json_object_get(file->header, name) != NULL;
}

bool safetensors_read(const Safetensors *file, const char *name, const int *sides, int rank, float *values,
                      Error *error) {
    json_t *tensor = json_object_get(file->header, name);
    if (!tensor)
        return FAIL(error, "%s: lacks the tensor %s", file->path, name);
    size_t count, start = data_offset(tensor, 0), end = data_offset(tensor, 1);
    json_t *shape = shape_json(sides, rank, &count);
    const char *type = json_string_value(json_object_get(tensor, "dtype"));
    bool fits = json_equal(shape, json_object_get(tensor, "shape")) && type && strcmp(type, "F32") == 0 &&
                start <= end && end <= file->size - file->data_start && end - start == count * sizeof(float);
    json_decref(shape);
    if (!fits)
        return FAIL(error, "%s: the tensor %s is not float32 of the shape that the cfg gives it", file->path, name);
    memcpy(values, file->bytes + file->data_start + start, end - start);
    return true;
}
