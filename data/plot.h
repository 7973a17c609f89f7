#pragma once
#include "base/error.h"

typedef enum { MARK_LINE, MARK_DOTS, MARK_RINGS, MARK_BARS } Mark;

typedef struct {
    const char *name; // in the legend; NULL leaves it out
    Mark mark;
    const float *x, *y;
    int count;
} Series;

typedef struct {
    const char *title, *x_label, *y_label;
    const Series *series;
    int series_count;
} Plot;

// PNG or SVG, by the path's extension. Texts are plain, and may be NULL. Points that are not finite are left out.
bool plot_write(const Plot *plot, const char *path, Error *error);
