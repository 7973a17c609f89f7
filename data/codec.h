#pragma once
#include "base/error.h"
#include "base/image.h"

// Uninitialised pixels.
bool image_create(Image *image, int width, int height, Error *error);

// The upright size, from the header alone.
bool image_measure(const char *path, int *width, int *height, Error *error);

// The upright picture. The format is known by content, and a cut-off file is an error. Thread-safe.
bool image_read(const char *path, Image *image, Error *error);

typedef enum { RESIZE_BILINEAR, RESIZE_AREA /* averages when shrinking, bilinear when enlarging */ } Resize;

// The upright picture at the given size; a large JPEG is decoded at a reduced scale first. Thread-safe.
bool image_read_resized(const char *path, int width, int height, Resize method, Image *image, Error *error);
bool image_resize(const Image *source, int width, int height, Resize method, Image *image, Error *error);

// The size with the same aspect whose long side is `size`, truncated as in YOLOv5, and at least 1.
void image_fit(int width, int height, int size, int *fitted_width, int *fitted_height);

// PNG or JPEG, by the path's extension.
bool image_write(const char *path, const Image *image, Error *error);

// Whether the name has an image's extension.
bool image_is_named(const char *path);
