// The safetensors container, float32 only, with a CRC-32 of the whole file in its metadata.
#pragma once
#include "base/error.h"

#include <jansson.h>

// Collects tensors to write. Start it with the metadata, an object of strings, which it takes over.
typedef struct {
    json_t *header;
    struct Span {
        const float *values;
        size_t count;
    } * spans;
    int span_count;
    size_t data_size;
} SafetensorsWriter;

SafetensorsWriter safetensors_begin(json_t *metadata);
// `values` must outlive the writer.
void safetensors_add(SafetensorsWriter *writer, const char *name, const int *sides, int rank, const float *values);
size_t safetensors_size(const SafetensorsWriter *writer);
bool safetensors_write(const SafetensorsWriter *writer, const char *path, Error *error); // atomic
void safetensors_end(SafetensorsWriter *writer);

typedef struct {
    const char *path;
    char *bytes;
    size_t size, data_start;
    json_t *header;
} Safetensors;

// Close the file whether or not this succeeds.
bool safetensors_open(Safetensors *file, const char *path, Error *error);
void safetensors_close(Safetensors *file);

const char *safetensors_metadata(const Safetensors *file, const char *key); // NULL if absent
bool safetensors_verify(const Safetensors *file, Error *error);             // the length and the checksum

bool safetensors_has(const Safetensors *file, const char *name);
// Fails unless the tensor is there with exactly these sides.
bool safetensors_read(const Safetensors *file, const char *name, const int *sides, int rank, float *values,
                      Error *error);
