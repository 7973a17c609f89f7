// Resizing of one frame after another, with the arithmetic of image_resize and RESIZE_AREA.
#pragma once
#include "base/error.h"
#include "data/pixels.h"

typedef struct Resizer Resizer;

Resizer *resizer_create(void);
void resizer_free(Resizer *resizer);

// `image` is empty or as the last call left it, and the caller frees its pixels. Memory only grows, so a pair of sizes
// that has been seen allocates nothing. It uses the calling thread's OpenMP threads.
bool resizer_run(Resizer *resizer, const Pixels *source, int width, int height, Image *image, Error *error);
