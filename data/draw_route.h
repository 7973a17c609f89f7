// A route, drawn over the picture in which it was found.
#pragma once
#include "base/image.h"

#include <stdbool.h>

typedef enum { SIGNAL_GO, SIGNAL_STOP, SIGNAL_LOST } Signal;

typedef struct {
    Signal signal;
    const char *caption;
    const Detection *trunks, *obstacles;
    int trunk_count, obstacle_count;
    char *const *class_names;

    bool found;
    float x, y, left, right; // the rows meet at (x, y), and move along x by these for each pixel down
    float end_x, end_y;
} RouteSketch;

void draw_route(Image *image, const RouteSketch *sketch);
