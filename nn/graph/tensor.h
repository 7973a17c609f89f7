#pragma once
#include <stddef.h>

// TYPE_F64 serves only the reference back end, and TYPE_F16 only CUDA.
typedef enum { TYPE_F32, TYPE_BF16, TYPE_F16, TYPE_F64, TYPE_U8 } Type;

// Always stored NHWC: a row is one pixel's channels.
typedef struct {
    int batch, height, width, channels;
} Shape;

static inline size_t type_size(Type type) {
    return type == TYPE_F64 ? 8 : type == TYPE_F32 ? 4 : type == TYPE_U8 ? 1 : 2;
}

static inline size_t shape_rows(Shape shape) {
    return (size_t)shape.batch * shape.height * shape.width;
}

static inline size_t shape_count(Shape shape) {
    return shape_rows(shape) * shape.channels;
}

// Conversions of single values on the host, rounding to nearest.
double type_load(Type type, const void *data, size_t index);
void type_store(Type type, void *data, size_t index, double value);
void type_load_floats(Type type, const void *data, size_t first, int count, float *values); // many, and faster
const char *type_name(Type type);
