#include "data/matrix.h"

#include "base/text.h"
#include "data/pen.h"

#include <math.h>

enum { MARGIN = 14, LABEL_SIZE = 12, LABEL_ROOM = 24, NAME_ROOM = 140, GAP = 6, SCALE_ROOM = 76 };
enum { INK_FULL = 0x08519C, INK_RULE = 0xDDDDDD };

typedef struct {
    double cell, text_size;
    double names;        // the widest one's width
    bool turned;         // the columns' names do not fit across their cells
    double left, length; // of the grid, whose top is at the margin
} Layout;

static Layout lay_out(const Matrix *matrix) {
    Layout layout = {.cell = fmax(14, fmin(100, floor(420.0 / matrix->side)))};
    layout.text_size = fmin(12, 0.72 * layout.cell);
    layout.names = caption_widest(matrix->names, matrix->side, layout.text_size, NAME_ROOM);
    layout.turned = layout.names > layout.cell - 4;
    layout.left = MARGIN + LABEL_ROOM + ceil(layout.names) + GAP;
    layout.length = layout.cell * matrix->side;
    return layout;
}

static double names_depth(const Layout *layout) {
    return GAP + ceil(layout->turned ? layout->names : 1.3 * layout->text_size);
}

// The root keeps rare mistakes visible.
static Ink shade(double share) {
    return ink_between(INK_WHITE, INK_FULL, sqrt(share));
}

static void paint_cell(cairo_t *cairo, const Layout *layout, int row, int column, int count, double share) {
    double left = layout->left + column * layout->cell, top = MARGIN + row * layout->cell;
    pen_ink(cairo, shade(share), 1);
    cairo_rectangle(cairo, left, top, layout->cell, layout->cell);
    cairo_fill(cairo);
    char *text = text_format("%d", count);
    double size = fmin(layout->text_size, 1.4 * layout->cell / (double)strlen(text));
    pen_ink(cairo, share > 0.3 ? INK_WHITE : INK_BLACK, 1);
    pen_text(cairo, text, size, 2 * layout->cell, (Spot){left + layout->cell / 2, top + layout->cell / 2, 0.5, false});
    free(text);
}

static void paint_scale(cairo_t *cairo, const Layout *layout) {
    enum { WIDTH = 10, STEPS = 50, TICKS = 4 };
    double left = layout->left + layout->length + 2 * GAP, length = fmin(layout->length, 420), bottom = MARGIN + length;
    for (int step = STEPS; step > 0; step--) {
        pen_ink(cairo, shade((step - 0.5) / STEPS), 1);
        cairo_rectangle(cairo, left, bottom, WIDTH, -length * step / STEPS);
        cairo_fill(cairo);
    }
    pen_ink(cairo, INK_BLACK, 1);
    for (int tick = 0; tick <= TICKS; tick++) {
        char *text = text_format("%d%%", 100 * tick / TICKS);
        pen_text(cairo, text, LABEL_SIZE - 2, SCALE_ROOM,
                 (Spot){left + WIDTH + 4, bottom - length * tick / TICKS, 0, false});
        free(text);
    }
    pen_text(cairo, "share of the row", LABEL_SIZE - 1, length, (Spot){left + 54, bottom - length / 2, 0.5, true});
}

static void paint_frame(cairo_t *cairo, const Matrix *matrix, const Layout *layout) {
    double bottom = MARGIN + layout->length;
    pen_ink(cairo, INK_RULE, 1);
    cairo_set_line_width(cairo, 0.5);
    for (int i = 0; i < matrix->side; i++) {
        cairo_rectangle(cairo, layout->left, MARGIN + i * layout->cell, layout->length, layout->cell);
        cairo_rectangle(cairo, layout->left + i * layout->cell, MARGIN, layout->cell, layout->length);
    }
    cairo_stroke(cairo);
    pen_ink(cairo, INK_BLACK, 1);
    for (int i = 0; i < matrix->side; i++) {
        double middle = (i + 0.5) * layout->cell, across = layout->left + middle;
        pen_text(cairo, matrix->names[i], layout->text_size, NAME_ROOM,
                 (Spot){layout->left - GAP, MARGIN + middle, 1, false});
        pen_text(cairo, matrix->names[i], layout->text_size, NAME_ROOM,
                 layout->turned ? (Spot){across, bottom + GAP, 1, true}
                                : (Spot){across, bottom + GAP + 0.6 * layout->text_size, 0.5, false});
    }
    pen_text(cairo, matrix->row_label, LABEL_SIZE, layout->length,
             (Spot){MARGIN + GAP, MARGIN + layout->length / 2, 0.5, true});
    pen_text(
        cairo, matrix->column_label, LABEL_SIZE, layout->length,
        (Spot){layout->left + layout->length / 2, bottom + names_depth(layout) + LABEL_ROOM - GAP - 2, 0.5, false});
}

static void paint_matrix(cairo_t *cairo, const void *content) {
    const Matrix *matrix = content;
    Layout layout = lay_out(matrix);
    for (int row = 0; row < matrix->side; row++) {
        const int *counts = matrix->counts + row * matrix->side;
        double total = 0;
        for (int column = 0; column < matrix->side; column++)
            total += counts[column];
        for (int column = 0; column < matrix->side; column++)
            if (counts[column])
                paint_cell(cairo, &layout, row, column, counts[column], counts[column] / total);
    }
    paint_frame(cairo, matrix, &layout);
    paint_scale(cairo, &layout);
}

Figure matrix_figure(const Matrix *matrix) {
    Layout layout = lay_out(matrix);
    return (Figure){layout.left + layout.length + SCALE_ROOM + MARGIN,
                    2 * MARGIN + layout.length + names_depth(&layout) + LABEL_ROOM, paint_matrix, matrix};
}
