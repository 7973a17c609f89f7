#include "data/plot.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/pen.h"

#include <math.h>

// In points.
enum { WIDTH = 640, HEIGHT = 420, MARGIN = 16, TEXT_SIZE = 13, LINE_HEIGHT = 19, KEY_WIDTH = 24 };
enum { ROW_HEIGHT = 13, ROW_TEXT_SIZE = 10, ROW_ROOM = 180, FRAME_HEIGHT = 100 };
enum { INK_GRID = 0xE4E4E4, INK_AXIS = 0x444444 };

// Okabe and Ito's, with a dark red for their yellow.
uint32_t plot_ink(int index) {
    static const Ink inks[] = {0x0072B2, 0xD55E00, 0x009E73, 0xCC79A7, 0xE69F00, 0x56B4E9, 0x000000, 0x882255};
    return inks[index % COUNT_OF(inks)];
}

static double plot_height(const Plot *plot) {
    return GREATER(HEIGHT, plot->row_count * ROW_HEIGHT + FRAME_HEIGHT);
}

typedef struct {
    double least, most, step; // of the data; ticks fall on the multiples of the step
    double start, end;        // where the least and the most lie on the page
    bool fractional;
} Axis;

static double axis_place(const Axis *axis, double value) {
    return axis->start + (value - axis->least) / (axis->most - axis->least) * (axis->end - axis->start);
}

static void axis_include(Axis *axis, double value) {
    axis->least = fmin(axis->least, value);
    axis->most = fmax(axis->most, value);
    axis->fractional |= value != floor(value);
}

// Leaves air around the data, except below a zero, and chooses a step of 1, 2 or 5 times a power of ten.
static void axis_settle(Axis *axis) {
    if (axis->least > axis->most)
        *axis = (Axis){.most = 1, .fractional = true};
    double span = axis->most - axis->least, size = fmax(fabs(axis->least), fabs(axis->most));
    double air = span > 1e-5 * size ? 0.04 * span : size ? 0.1 * size : 1;
    axis->least = axis->least >= 0 && axis->least < 0.1 * span + air ? 0 : axis->least - air;
    axis->most += air;
    double rough = (axis->most - axis->least) / 8, power = pow(10, floor(log10(rough))), digit = rough / power;
    axis->step = power * (digit > 5 ? 10 : digit > 2 ? 5 : digit > 1 ? 2 : 1);
    if (!axis->fractional)
        axis->step = fmax(axis->step, 1);
}

static int axis_first_tick(const Axis *axis) {
    return (int)ceil(axis->least / axis->step);
}

static Caption tick_caption(cairo_t *cairo, const Axis *axis, int tick) {
    double value = tick * axis->step;
    int decimals = GREATER(0, (int)-floor(log10(axis->step) + 1e-9));
    char *text = decimals > 5 || axis->step > 1e6 ? text_format("%.7g", value) : text_format("%.*f", decimals, value);
    Caption caption = caption_create(cairo, text, TEXT_SIZE - 1, false, WIDTH);
    free(text);
    return caption;
}

static bool is_finite_point(const Series *series, int i) {
    return isfinite(series->x[i]) && isfinite(series->y[i]);
}

// The least distance between neighbours, in the data's units.
static double bar_width(const Series *series) {
    double width = INFINITY;
    for (int i = 1; i < series->count; i++)
        if (series->x[i] != series->x[i - 1])
            width = fmin(width, fabsf(series->x[i] - series->x[i - 1]));
    return isfinite(width) ? width : 1;
}

static void fit_axes(const Plot *plot, Axis *x, Axis *y) {
    *x = *y = (Axis){.least = INFINITY, .most = -INFINITY};
    for (int s = 0; s < plot->series_count; s++) {
        const Series *series = &plot->series[s];
        double reach = series->mark == MARK_BARS ? bar_width(series) / 2 : 0;
        for (int i = 0; i < series->count; i++) {
            if (!is_finite_point(series, i))
                continue;
            axis_include(x, series->x[i] - reach);
            axis_include(x, series->x[i] + reach);
            axis_include(y, series->y[i]);
            axis_include(x, series->mark == MARK_ROW_BARS ? 0 : series->x[i]);
            axis_include(y, series->mark == MARK_BARS ? 0 : series->y[i]);
        }
    }
    double highest = y->most;
    axis_settle(x);
    axis_settle(y);
    const Axis share = {.most = 1, .step = 0.2, .fractional = true};
    *x = plot->x_share ? share : *x;
    *y = plot->y_share ? share : *y;
    if (plot->series_count && plot->series->mark == MARK_AREA)
        x->least -= 0.02 * (x->most - x->least); // or a peak at zero would hide in the axis
    if (plot->row_count)
        *y = (Axis){.least = -0.6, .most = fmax(highest, plot->row_count - 0.5), .step = 1};
}

static void stroke_line(cairo_t *cairo, double x0, double y0, double x1, double y1) {
    cairo_move_to(cairo, x0, y0);
    cairo_line_to(cairo, x1, y1);
    cairo_stroke(cairo);
}

static void paint_point(cairo_t *cairo, bool ring, double x, double y) {
    cairo_new_path(cairo);
    cairo_arc(cairo, x, y, ring ? 5 : 2.2, 0, 2 * M_PI);
    (ring ? cairo_stroke : cairo_fill)(cairo);
}

static Style style_of(const Plot *plot, int index) {
    return plot->styles ? plot->styles[index] : (Style){.ink = plot_ink(index)};
}

static void choose_pen(cairo_t *cairo, Style style, double opacity) {
    pen_ink(cairo, style.ink, opacity);
    cairo_set_line_width(cairo, style.width ? style.width : style.dashed ? 1.4 : 1.8);
    cairo_set_dash(cairo, (double[]){4, 2.5}, style.dashed ? 2 : 0, 0);
}

// Opaque, so that it hides the areas behind it.
static void paint_area(cairo_t *cairo, const Series *series, Ink ink, const Axis *x, const Axis *y) {
    for (int i = 0; i < series->count; i++)
        if (is_finite_point(series, i))
            cairo_line_to(cairo, axis_place(x, series->x[i]), axis_place(y, series->y[i]));
    pen_ink(cairo, ink_between(INK_WHITE, ink, 0.35), 1);
    cairo_fill_preserve(cairo);
    pen_ink(cairo, ink, 1);
    cairo_set_line_width(cairo, 0.9);
    cairo_stroke(cairo);
}

// Broken where a value is missing. A point with no neighbour becomes a dot.
static void paint_line(cairo_t *cairo, const Series *series, const Axis *x, const Axis *y) {
    for (int i = 0, run = 0; i < series->count; i++) {
        run = is_finite_point(series, i) ? run + 1 : 0;
        if (!run)
            continue;
        double across = axis_place(x, series->x[i]), down = axis_place(y, series->y[i]);
        cairo_line_to(cairo, across, down);
        if (i + 1 < series->count && is_finite_point(series, i + 1))
            continue;
        if (run == 1)
            paint_point(cairo, false, across, down);
        cairo_stroke(cairo);
    }
}

static void paint_marks(cairo_t *cairo, const Series *series, const Axis *x, const Axis *y) {
    double width = 0.9 * (axis_place(x, bar_width(series)) - axis_place(x, 0));
    for (int i = 0; i < series->count; i++) {
        if (!is_finite_point(series, i))
            continue;
        double across = axis_place(x, series->x[i]), down = axis_place(y, series->y[i]);
        if (series->mark == MARK_BARS) {
            cairo_rectangle(cairo, across - width / 2, down, width, axis_place(y, 0) - down);
            cairo_fill(cairo);
        } else if (series->mark == MARK_ROW_BARS) {
            double depth = 0.72 * (axis_place(y, 0) - axis_place(y, 1));
            cairo_rectangle(cairo, axis_place(x, 0), down - depth / 2, across - axis_place(x, 0), depth);
            cairo_fill(cairo);
        } else {
            paint_point(cairo, series->mark == MARK_RINGS, across, down);
        }
    }
}

// Bars and crowds of dots are translucent, so that what lies under them shows.
static double series_opacity(const Series *series) {
    if (series->mark == MARK_DOTS)
        return series->count > 200 ? 0.3 : 0.85;
    return series->mark == MARK_BARS ? 0.65 : 1;
}

static void paint_key(cairo_t *cairo, Mark mark, double left, double middle) {
    if (mark == MARK_LINE) {
        stroke_line(cairo, left, middle, left + 18, middle);
    } else if (mark != MARK_DOTS && mark != MARK_RINGS) {
        cairo_rectangle(cairo, left + 6, middle - 5, 12, 10);
        cairo_fill(cairo);
    } else {
        paint_point(cairo, mark == MARK_RINGS, left + 12, middle);
    }
}

// In rows above the data, where it can hide nothing. Returns its lower edge.
static double paint_legend(cairo_t *cairo, const Plot *plot, double start, double top) {
    double left = start;
    for (int i = 0; i < plot->series_count; i++) {
        const Series *series = &plot->series[i];
        if (!series->name)
            continue;
        Caption name = caption_create(cairo, series->name, TEXT_SIZE, false, WIDTH / 2.0);
        if (left + KEY_WIDTH + name.width > WIDTH - MARGIN) {
            left = start;
            top += LINE_HEIGHT;
        }
        if (top < HEIGHT / 2.0) {
            choose_pen(cairo, style_of(plot, i), series->mark == MARK_BARS ? series_opacity(series) : 1);
            paint_key(cairo, series->mark, left, top + LINE_HEIGHT / 2.0);
            pen_ink(cairo, INK_BLACK, 1);
            caption_show(cairo, &name, left + KEY_WIDTH, top + (LINE_HEIGHT - name.height) / 2);
        }
        left += KEY_WIDTH + name.width + MARGIN;
        caption_free(&name);
    }
    cairo_set_dash(cairo, NULL, 0, 0);
    return left > start ? fmin(top, HEIGHT / 2.0) + LINE_HEIGHT : top;
}

static double row_text_size(const Plot *plot) {
    return plot->row_count * LINE_HEIGHT > HEIGHT - FRAME_HEIGHT ? ROW_TEXT_SIZE : TEXT_SIZE - 1;
}

static double widest_row(const Plot *plot, char **texts) {
    return texts ? caption_widest((const char *const *)texts, plot->row_count, row_text_size(plot), ROW_ROOM) : 0;
}

static void paint_rows(cairo_t *cairo, const Plot *plot, const Axis *x, const Axis *y) {
    pen_ink(cairo, INK_AXIS, 1);
    for (int row = 0; row < plot->row_count; row++) {
        pen_text(cairo, plot->rows[row], row_text_size(plot), ROW_ROOM,
                 (Spot){x->start - 6, axis_place(y, row), 1, false});
        if (plot->notes)
            pen_text(cairo, plot->notes[row], row_text_size(plot), ROW_ROOM,
                     (Spot){WIDTH - MARGIN, axis_place(y, row), 1, false});
    }
}

static double widest_tick(cairo_t *cairo, const Axis *axis) {
    double widest = 0;
    for (int tick = axis_first_tick(axis); tick * axis->step <= axis->most; tick++) {
        Caption caption = tick_caption(cairo, axis, tick);
        widest = fmax(widest, caption.width);
        caption_free(&caption);
    }
    return widest;
}

static void paint_ticks(cairo_t *cairo, const Axis *axis, const Axis *other, bool upright) {
    for (int tick = axis_first_tick(axis); tick * axis->step <= axis->most; tick++) {
        double place = axis_place(axis, tick * axis->step);
        Caption caption = tick_caption(cairo, axis, tick);
        pen_ink(cairo, INK_GRID, 1);
        if (upright)
            stroke_line(cairo, other->start, place, other->end, place);
        else
            stroke_line(cairo, place, other->start, place, other->end);
        pen_ink(cairo, INK_AXIS, 1);
        caption_show(cairo, &caption, upright ? other->start - 6 - caption.width : place - caption.width / 2,
                     upright ? place - caption.height / 2 : other->start + 6);
        caption_free(&caption);
    }
}

// Centred between `start` and `end`.
static void paint_label(cairo_t *cairo, const char *text, double start, double end, double top) {
    Caption caption = caption_create(cairo, text ? text : "", TEXT_SIZE, false, end - start);
    pen_ink(cairo, INK_BLACK, 1);
    caption_show(cairo, &caption, (start + end - caption.width) / 2, top);
    caption_free(&caption);
}

static void paint_axes(cairo_t *cairo, const Plot *plot, const Axis *x, const Axis *y) {
    cairo_set_line_width(cairo, 0.8);
    paint_ticks(cairo, x, y, false);
    if (plot->row_count)
        paint_rows(cairo, plot, x, y);
    else
        paint_ticks(cairo, y, x, true);
    pen_ink(cairo, INK_AXIS, 1);
    stroke_line(cairo, x->start, y->start, x->end, y->start);
    stroke_line(cairo, x->start, y->start, x->start, y->end);
    paint_label(cairo, plot->x_label, x->start, x->end, y->start + LINE_HEIGHT + 8);
    cairo_save(cairo);
    cairo_rotate(cairo, -M_PI / 2);
    paint_label(cairo, plot->y_label, -y->start, -y->end, MARGIN - 4);
    cairo_restore(cairo);
}

// Returns its lower edge.
static double paint_title(cairo_t *cairo, const char *text, double left) {
    if (!text)
        return MARGIN;
    Caption title = caption_create(cairo, text, TEXT_SIZE + 2, true, WIDTH - MARGIN - left);
    pen_ink(cairo, INK_BLACK, 1);
    caption_show(cairo, &title, left, MARGIN);
    caption_free(&title);
    return MARGIN + LINE_HEIGHT + 4;
}

static void paint_plot(cairo_t *cairo, const void *content) {
    const Plot *plot = content;
    Axis x, y;
    fit_axes(plot, &x, &y);
    double names = plot->row_count ? widest_row(plot, plot->rows) : widest_tick(cairo, &y);
    x.start = MARGIN + (plot->y_label ? LINE_HEIGHT : 0) + 6 + ceil(names);
    x.end = WIDTH - 1.5 * MARGIN - ceil(widest_row(plot, plot->notes));
    y.start = plot_height(plot) - MARGIN - 2 * LINE_HEIGHT;
    y.end = paint_legend(cairo, plot, x.start, paint_title(cairo, plot->title, x.start)) + 8;
    cairo_set_dash(cairo, NULL, 0, 0);
    paint_axes(cairo, plot, &x, &y);
    for (int i = 0; i < plot->series_count; i++) {
        const Series *series = &plot->series[i];
        choose_pen(cairo, style_of(plot, i), series_opacity(series));
        if (series->mark == MARK_AREA)
            paint_area(cairo, series, style_of(plot, i).ink, &x, &y);
        else
            (series->mark == MARK_LINE ? paint_line : paint_marks)(cairo, series, &x, &y);
    }
}

Figure plot_figure(const Plot *plot) {
    return (Figure){WIDTH, plot_height(plot), paint_plot, plot};
}

bool plot_write(const Plot *plot, const char *path, Error *error) {
    return figure_write(plot_figure(plot), path, error);
}
