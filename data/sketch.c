#include "base/memory.h"
#include "base/text.h"
#include "data/plot.h"

Points sketch_add(Sketch *sketch, const char *name, Mark mark, Style style, int count) {
    Points points = {NEW(float, count), NEW(float, count)};
    int style_count = sketch->plot.series_count;
    APPEND(sketch->styles, style_count, style);
    APPEND(sketch->series, sketch->plot.series_count,
           (Series){name ? text_copy(name) : NULL, mark, points.x, points.y, count});
    sketch->plot.series = sketch->series;
    sketch->plot.styles = sketch->styles;
    return points;
}

void sketch_add_row(Sketch *sketch, char *name) {
    APPEND(sketch->plot.rows, sketch->plot.row_count, name);
}

void sketch_add_note(Sketch *sketch, char *note) {
    APPEND(sketch->plot.notes, sketch->note_count, note);
}

void sketch_free(Sketch *sketch) {
    for (int i = 0; i < sketch->plot.series_count; i++) {
        free((void *)sketch->series[i].name);
        free((void *)sketch->series[i].x);
        free((void *)sketch->series[i].y);
    }
    for (int i = 0; i < sketch->plot.row_count; i++)
        free(sketch->plot.rows[i]);
    for (int i = 0; i < sketch->note_count; i++)
        free(sketch->plot.notes[i]);
    free(sketch->plot.rows);
    free(sketch->plot.notes);
    free(sketch->series);
    free(sketch->styles);
}
