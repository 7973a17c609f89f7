// A drawing that can be written as pixels or as vectors.
#pragma once
#include "base/error.h"

#include <cairo.h>

typedef struct {
    double width, height;                               // in points; a PNG has two pixels to the point
    void (*paint)(cairo_t *cairo, const void *content); // on white
    const void *content;                                // borrowed
} Figure;

// PNG or SVG, by the path's extension. An SVG holds its letters as outlines, so it needs no font.
bool figure_write(Figure figure, const char *path, Error *error);
