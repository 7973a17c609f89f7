#include "data/draw_route.h"

#include "data/draw.h"
#include "data/pen.h"

#include <math.h>

// Blue for "go": green would be lost on grass, and to those who confuse it with red.
static const Ink SIGNAL_INKS[] = {[SIGNAL_GO] = 0x1E90FF, [SIGNAL_STOP] = 0xE8202A, [SIGNAL_LOST] = 0x5A5A5A};

typedef struct {
    const RouteSketch *sketch;
    Overlay overlay; // of the obstacles
} Scene;

static void paint_corridor(cairo_t *cairo, const RouteSketch *sketch, const Overlay *overlay) {
    double down = overlay->height - sketch->y, line = overlay->line_width;
    cairo_move_to(cairo, sketch->x + sketch->left * down, overlay->height);
    cairo_line_to(cairo, sketch->x, sketch->y);
    cairo_line_to(cairo, sketch->x + sketch->right * down, overlay->height);
    pen_ink(cairo, SIGNAL_INKS[sketch->signal], 0.33);
    cairo_fill_preserve(cairo);
    pen_ink(cairo, SIGNAL_INKS[sketch->signal], 1);
    cairo_set_line_join(cairo, CAIRO_LINE_JOIN_ROUND);
    cairo_set_line_width(cairo, 1.5 * line);
    cairo_stroke(cairo);

    pen_ink(cairo, INK_WHITE, 0.9);
    cairo_set_line_width(cairo, line);
    cairo_set_dash(cairo, (double[]){6 * line, 4 * line}, 2, 0);
    cairo_move_to(cairo, sketch->end_x, sketch->end_y);
    cairo_line_to(cairo, sketch->x + (sketch->left + sketch->right) / 2 * down, overlay->height);
    cairo_stroke(cairo);
    cairo_set_dash(cairo, NULL, 0, 0);
}

static void paint_end_point(cairo_t *cairo, const RouteSketch *sketch, double line) {
    cairo_arc(cairo, sketch->end_x, sketch->end_y, 3 * line, 0, 2 * M_PI);
    pen_ink(cairo, SIGNAL_INKS[sketch->signal], 1);
    cairo_fill_preserve(cairo);
    pen_ink(cairo, INK_WHITE, 1);
    cairo_set_line_width(cairo, line);
    cairo_stroke(cairo);
}

// Without tags, which would hide the far end of the rows.
static void paint_trunks(cairo_t *cairo, const RouteSketch *sketch, double line) {
    cairo_set_line_width(cairo, line / 2);
    for (int i = 0; i < sketch->trunk_count; i++) {
        Box box = sketch->trunks[i].box;
        pen_ink(cairo, class_ink(sketch->trunks[i].class_index), 1);
        cairo_rectangle(cairo, box.left, box.top, box.right - box.left, box.bottom - box.top);
        cairo_stroke(cairo);
        cairo_arc(cairo, (box.left + box.right) / 2, box.bottom, 1.5 * line, 0, 2 * M_PI);
        cairo_fill(cairo);
    }
}

static void paint_caption(cairo_t *cairo, const RouteSketch *sketch, const Overlay *overlay) {
    double size = 1.5 * overlay->text_size, padding = round(size / 2);
    Caption caption = caption_create(cairo, sketch->caption, size, true, fmax(1, overlay->width - 4 * padding));
    pen_ink(cairo, SIGNAL_INKS[sketch->signal], 0.95);
    cairo_rectangle(cairo, padding, padding, ceil(caption.width) + 2 * padding, ceil(caption.height) + padding);
    cairo_fill(cairo);
    pen_ink(cairo, INK_WHITE, 1);
    caption_show(cairo, &caption, 2 * padding, 1.5 * padding);
    caption_free(&caption);
}

static void paint(cairo_t *cairo, const void *context) {
    const Scene *scene = context;
    if (scene->sketch->found)
        paint_corridor(cairo, scene->sketch, &scene->overlay);
    paint_trunks(cairo, scene->sketch, scene->overlay.line_width);
    if (scene->sketch->found)
        paint_end_point(cairo, scene->sketch, scene->overlay.line_width);
    draw_overlay(cairo, &scene->overlay);
    paint_caption(cairo, scene->sketch, &scene->overlay);
}

void draw_route(Image *image, const RouteSketch *sketch) {
    Scene scene = {sketch, overlay_for(image, sketch->obstacles, sketch->obstacle_count, sketch->class_names)};
    draw_on_image(image, paint, &scene);
}
