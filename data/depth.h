// Depth pictures as depth cameras save them: PNG files with one 16-bit value a pixel.
#pragma once
#include "base/error.h"

#include <stdint.h>

typedef struct {
    int width, height;
    uint16_t *values; // dense rows; released with free()
} DepthImage;

// Pictures of depth that were made for looking at, in 8 bits or in colours, are refused. Thread-safe.
bool depth_read(const char *path, DepthImage *depth, Error *error);
