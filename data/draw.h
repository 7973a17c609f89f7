#pragma once
#include "base/error.h"
#include "base/image.h"

#include <cairo.h>

uint32_t class_ink(int class_index); // 0xRRGGBB

// Boxes with their class names, and scores where these are not negative, drawn in place at a weight that suits the
// image's size.
void draw_detections(Image *image, const Detection *detections, int count, char *const *class_names);
void draw_detections_over_heat(Image *image, const Detection *detections, int count, char *const *class_names);

// The same as vectors, over a picture of `width` x `height` units.
typedef struct {
    float width, height;
    const Detection *detections;
    int count;
    char *const *class_names;
    float line_width, text_size;
    bool over_heat; // the lines let it through, and only boxes that stand apart get tags
} Overlay;

void draw_overlay(cairo_t *cairo, const Overlay *overlay);

// The overlay that draw_detections draws.
Overlay overlay_for(const Image *image, const Detection *detections, int count, char *const *class_names);

// Lays what is painted, in the image's pixels, over it. A large image is painted several times, in patches.
typedef void (*Painter)(cairo_t *cairo, const void *context);
void draw_on_image(Image *image, Painter paint, const void *context);

// Bilinear between the centres of the cells, at a place given in cells from the map's corner.
float heat_at(const float *heat, int width, int height, float x, float y);

// Blends a heat map with values from 0 to 1 over the image, in place. `extent` is where the map's outer edges lie,
// in the image's pixels; it may reach outside.
void draw_heat(Image *image, const float *heat, int width, int height, Box extent);

// A contact sheet of `count` RGB pictures of size x size, with their targets.
bool draw_batch(const uint8_t *pixels, int count, int size, const Target *targets, int target_count,
                char *const *class_names, const char *path, Error *error);
