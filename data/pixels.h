// Pixels as a camera, a video decoder or a caller lays them out.
#pragma once
#include "base/image.h"

#include <stddef.h>

typedef enum { PIXELS_RGB, PIXELS_BGR, PIXELS_RGBA, PIXELS_BGRA, PIXELS_GREY } PixelOrder; // alpha is ignored

// Borrowed. Nothing is read outside each row's `width` pixels.
typedef struct {
    const uint8_t *bytes;
    int width, height;
    size_t stride; // bytes from one row to the next
    PixelOrder order;
} Pixels;

static inline int pixel_bytes(PixelOrder order) {
    return order == PIXELS_GREY ? 1 : order == PIXELS_RGBA || order == PIXELS_BGRA ? 4 : 3;
}

static inline Pixels pixels_of_image(const Image *image) {
    return (Pixels){image->pixels, image->width, image->height, (size_t)image->width * 3, PIXELS_RGB};
}

// A rectangle that lies inside `whole`.
static inline Pixels pixels_crop(Pixels whole, int left, int top, int width, int height) {
    const uint8_t *corner = whole.bytes + (size_t)top * whole.stride + (size_t)left * pixel_bytes(whole.order);
    return (Pixels){corner, width, height, whole.stride, whole.order};
}
