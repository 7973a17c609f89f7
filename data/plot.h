#pragma once
#include "data/figure.h"

#include <stdint.h>

typedef enum { MARK_LINE, MARK_DOTS, MARK_RINGS, MARK_BARS, MARK_ROW_BARS, MARK_AREA /* a closed outline */ } Mark;

typedef struct {
    const char *name; // in the legend; NULL leaves it out
    Mark mark;
    const float *x, *y;
    int count;
} Series;

typedef struct {
    uint32_t ink; // 0xRRGGBB
    float width;  // of a line; 0 for the usual
    bool dashed;
} Style;

enum { PLOT_DARK = 0x1A1A1A, PLOT_FAINT = 0xC4C4C4 };

uint32_t plot_ink(int index); // eight colours that colour-blind readers can tell apart

// Texts are plain, and may be NULL. Points that are not finite are left out.
typedef struct {
    const char *title, *x_label, *y_label;
    const Series *series;
    int series_count;
    const Style *styles;   // for each series; NULL gives each its own colour
    bool x_share, y_share; // the axis runs from 0 to 1

    // Texts for y = 0, 1 and so on: names in place of numbers, and perhaps notes at the right. Many make the plot
    // taller.
    char **rows, **notes;
    int row_count;
} Plot;

Figure plot_figure(const Plot *plot);
bool plot_write(const Plot *plot, const char *path, Error *error); // as figure_write

// Builds a plot, and owns its series, names and points. Starts as zero, but for the plot's labels and ranges.
typedef struct {
    Plot plot;
    Series *series;
    Style *styles;
    int note_count;
} Sketch;

typedef struct {
    float *x, *y;
} Points;

// Returns `count` zeroed points to fill in. With none, the series is only in the legend.
Points sketch_add(Sketch *sketch, const char *name, Mark mark, Style style, int count);

// Both take over the text. Every row has a note, or none has.
void sketch_add_row(Sketch *sketch, char *name);
void sketch_add_note(Sketch *sketch, char *note);

void sketch_free(Sketch *sketch);
