// Points, directions and colours.
#pragma once
#include <math.h>

typedef struct {
    float x, y, z;
} Vector;

typedef Vector Colour; // red, green and blue, in linear light

static inline Vector vector_add(Vector a, Vector b) {
    return (Vector){a.x + b.x, a.y + b.y, a.z + b.z};
}

static inline Vector vector_scale(Vector a, float factor) {
    return (Vector){a.x * factor, a.y * factor, a.z * factor};
}

static inline Vector vector_multiply(Vector a, Vector b) {
    return (Vector){a.x * b.x, a.y * b.y, a.z * b.z};
}

// from + direction * distance
static inline Vector vector_step(Vector from, Vector direction, float distance) {
    return vector_add(from, vector_scale(direction, distance));
}

static inline Vector vector_mix(Vector from, Vector to, float share) {
    return vector_step(vector_scale(from, 1 - share), to, share);
}

static inline float vector_dot(Vector a, Vector b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline Vector vector_unit(Vector a) {
    return vector_scale(a, 1 / sqrtf(vector_dot(a, a) + 1e-12F));
}

// From 0xRRGGBB. The renderer takes a display's gamma to be 2.
static inline Colour colour_of(unsigned code) {
    Colour colour =
        vector_scale((Colour){(float)(code >> 16), (float)(code >> 8 & 255), (float)(code & 255)}, 1 / 255.F);
    return vector_multiply(colour, colour);
}

static inline float clamp_unit(float value) {
    return value < 0 ? 0 : value > 1 ? 1 : value;
}
