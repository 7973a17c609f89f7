#pragma once
#include "base/error.h"
#include "base/image.h"

enum { IMAGE_MOST_PIXELS = 1 << 28, IMAGE_LONGEST_SIDE = 65500 };

bool image_check_size(int64_t width, int64_t height, Error *error);

// Uninitialised pixels. Fails past the limits above.
bool image_create(Image *image, int width, int height, Error *error);

typedef struct {
    int width, height; // upright
    int orientation;   // EXIF's: 1 if the pixels are stored upright, 5 to 8 if their sides are exchanged
} ImageHeader;

// With `decode_pixels`, the whole file is read too, as cheaply as will find any damage. Thread-safe.
bool image_inspect(const char *path, bool decode_pixels, ImageHeader *header, Error *error);

// Whether it is a JPEG or a PNG that ends as a whole one does. A failed copy leaves none that does. Thread-safe.
bool image_has_end(const char *path);

// Moves a box from the stored pixels to the upright picture.
Box box_turn_upright(Box box, const ImageHeader *header);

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

// Whether the file is named as a photo that cannot be read, such as a HEIC or a raw file, and has no converted copy
// beside it. Whoever lists a folder takes it too, so that it is refused by name and not passed over.
bool image_awaits_conversion(const char *path);
