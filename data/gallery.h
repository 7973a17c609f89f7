// Pictures in rows, each with its boxes and two lines of text under it.
#pragma once
#include "base/image.h"
#include "data/figure.h"

typedef struct Panel Panel;

// Starts with its columns set, and the rest zero.
typedef struct {
    int columns;
    Panel *panels;
    int count;
} Gallery;

// What a panel shows. Boxes are in pixels of the photo, and all of it is copied but the class names.
typedef struct {
    const Image *photo;
    Box part; // of the photo; zero for all of it
    const char *title, *note;
    const Detection *detections; // drawn in their classes' colours, with their names
    int detection_count;
    char *const *class_names;
    const Box *outlines; // drawn dashed, as for labels
    int outline_count;

    // As for draw_heat, unless `heat` is NULL.
    const float *heat;
    int heat_width, heat_height;
    Box heat_extent;
} Exhibit;

bool gallery_add(Gallery *gallery, const Exhibit *exhibit, Error *error);
Figure gallery_figure(const Gallery *gallery); // of one panel or more
void gallery_free(Gallery *gallery);
