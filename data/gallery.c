#include "data/gallery.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/codecs/format.h"
#include "data/draw.h"
#include "data/pen.h"

#include <math.h>
#include <string.h>

// In points.
enum { ROW_WIDTH = 880, LEAST_SIDE = 214, MOST_SIDE = 440, GAP = 8, TEXT_SIZE = 11, LINE = 15, PIXELS_A_POINT = 2 };
enum { INK_NOTE = 0x555555 };

struct Panel {
    cairo_surface_t *picture;
    double width, height;
    char *title, *note;
    Detection *detections; // these and the outlines are in points from the panel's corner
    Box *outlines;
    int detection_count, outline_count;
    char *const *class_names;
    bool heated;
};

static int panel_side(const Gallery *gallery) {
    return GREATER(LEAST_SIDE, LESSER(MOST_SIDE, (ROW_WIDTH + GAP) / gallery->columns - GAP));
}

// From pixels of the photo to a picture of `part` that is `width` x `height`.
static Box place_box(Box box, Box part, double width, double height) {
    float across = (float)width / (part.right - part.left), down = (float)height / (part.bottom - part.top);
    return (Box){(box.left - part.left) * across, (box.top - part.top) * down, (box.right - part.left) * across,
                 (box.bottom - part.top) * down};
}

static bool cut_out(const Image *photo, Box part, int side, Image *picture, Error *error) {
    Image piece;
    if (!image_create(&piece, (int)(part.right - part.left), (int)(part.bottom - part.top), error))
        return false;
    for (size_t y = 0, row = (size_t)piece.width * 3; y < (size_t)piece.height; y++)
        memcpy(piece.pixels + y * row, photo->pixels + ((y + (size_t)part.top) * photo->width + (size_t)part.left) * 3,
               row);
    int width, height;
    image_fit(piece.width, piece.height, side, &width, &height);
    bool ok = image_resize(&piece, width, height, RESIZE_AREA, picture, error);
    free(piece.pixels);
    return ok;
}

// It carries a JPEG of itself, which an SVG holds in a tenth of the bytes.
static cairo_surface_t *surface_of(const Image *picture, Error *error) {
    size_t size;
    char *jpeg = encode_in_memory(picture, encode_jpeg, &size, error);
    if (!jpeg)
        return NULL;
    cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, picture->width, picture->height);
    uint32_t *words = (uint32_t *)cairo_image_surface_get_data(surface);
    const uint8_t *pixel = picture->pixels;
    for (int i = 0; words && i < picture->width * picture->height; i++, pixel += 3)
        words[i] = (uint32_t)(pixel[0] << 16 | pixel[1] << 8 | pixel[2]);
    cairo_surface_mark_dirty(surface);
    cairo_surface_set_mime_data(surface, CAIRO_MIME_TYPE_JPEG, (unsigned char *)jpeg, size, free, jpeg);
    return surface;
}

// Whole pixels inside the photo.
static Box part_shown(const Exhibit *exhibit) {
    Box part = exhibit->part, whole = {0, 0, exhibit->photo->width, exhibit->photo->height};
    part = (Box){floorf(fmaxf(part.left, 0)), floorf(fmaxf(part.top, 0)), ceilf(fminf(part.right, whole.right)),
                 ceilf(fminf(part.bottom, whole.bottom))};
    return part.right > part.left && part.bottom > part.top ? part : whole;
}

bool gallery_add(Gallery *gallery, const Exhibit *exhibit, Error *error) {
    Box part = part_shown(exhibit);
    Image picture;
    if (!cut_out(exhibit->photo, part, PIXELS_A_POINT * panel_side(gallery), &picture, error))
        return false;
    if (exhibit->heat)
        draw_heat(&picture, exhibit->heat, exhibit->heat_width, exhibit->heat_height,
                  place_box(exhibit->heat_extent, part, picture.width, picture.height));
    cairo_surface_t *surface = surface_of(&picture, error);
    free(picture.pixels);
    if (!surface)
        return false;
    Panel panel = {.picture = surface,
                   .width = (double)picture.width / PIXELS_A_POINT,
                   .height = (double)picture.height / PIXELS_A_POINT,
                   .title = text_copy(exhibit->title),
                   .note = text_copy(exhibit->note),
                   .detections = duplicate(exhibit->detections, exhibit->detection_count, sizeof(Detection)),
                   .outlines = duplicate(exhibit->outlines, exhibit->outline_count, sizeof(Box)),
                   .detection_count = exhibit->detection_count,
                   .outline_count = exhibit->outline_count,
                   .class_names = exhibit->class_names,
                   .heated = exhibit->heat != NULL};
    for (int i = 0; i < panel.detection_count; i++)
        panel.detections[i].box = place_box(panel.detections[i].box, part, panel.width, panel.height);
    for (int i = 0; i < panel.outline_count; i++)
        panel.outlines[i] = place_box(panel.outlines[i], part, panel.width, panel.height);
    APPEND(gallery->panels, gallery->count, panel);
    return true;
}

void gallery_free(Gallery *gallery) {
    for (Panel *panel = gallery->panels; panel != gallery->panels + gallery->count; panel++) {
        cairo_surface_destroy(panel->picture);
        free(panel->title);
        free(panel->note);
        free(panel->detections);
        free(panel->outlines);
    }
    free(gallery->panels);
    *gallery = (Gallery){.columns = gallery->columns};
}

// White dashes on a dark line show on any photo.
static void paint_outlines(cairo_t *cairo, const Panel *panel) {
    for (const Box *box = panel->outlines; box != panel->outlines + panel->outline_count; box++)
        cairo_rectangle(cairo, box->left, box->top, box->right - box->left, box->bottom - box->top);
    cairo_set_line_width(cairo, 1);
    pen_ink(cairo, INK_BLACK, 0.8);
    cairo_stroke_preserve(cairo);
    pen_ink(cairo, INK_WHITE, 1);
    cairo_set_dash(cairo, (double[]){3, 2}, 2, 0);
    cairo_stroke(cairo);
    cairo_set_dash(cairo, NULL, 0, 0);
}

static void paint_panel(cairo_t *cairo, const Panel *panel, double left, double top, double room, double depth) {
    cairo_save(cairo);
    cairo_translate(cairo, left, top);
    pen_ink(cairo, INK_BLACK, 1);
    pen_text(cairo, panel->title, TEXT_SIZE, room, (Spot){0, depth + 0.7 * LINE, 0, false});
    pen_ink(cairo, INK_NOTE, 1);
    pen_text(cairo, panel->note, TEXT_SIZE - 1, room, (Spot){0, depth + 1.65 * LINE, 0, false});
    cairo_translate(cairo, 0, depth - panel->height);
    cairo_rectangle(cairo, 0, 0, panel->width, panel->height);
    cairo_clip(cairo);
    cairo_scale(cairo, 1.0 / PIXELS_A_POINT, 1.0 / PIXELS_A_POINT);
    cairo_set_source_surface(cairo, panel->picture, 0, 0);
    cairo_paint(cairo);
    cairo_scale(cairo, PIXELS_A_POINT, PIXELS_A_POINT);
    paint_outlines(cairo, panel);
    // The more boxes there are, the finer they are drawn.
    float spacing = sqrtf((float)(panel->width * panel->height) / (float)GREATER(panel->detection_count, 1));
    float text_size = fminf(fmaxf(spacing / 8, 5), 10);
    draw_overlay(cairo, &(Overlay){panel->width, panel->height, panel->detections, panel->detection_count,
                                   panel->class_names, text_size < 10 ? 1 : 2, text_size, panel->heated});
    cairo_restore(cairo);
}

// Returns the height of all rows, and only measures it if `cairo` is NULL.
static double paint_rows(cairo_t *cairo, const Gallery *gallery) {
    double top = GAP, side = panel_side(gallery);
    for (int first = 0; first < gallery->count; first += gallery->columns) {
        int count = LESSER(gallery->columns, gallery->count - first);
        double depth = 0;
        for (int i = 0; i < count; i++)
            depth = fmax(depth, ceil(gallery->panels[first + i].height));
        for (int i = 0; cairo && i < count; i++)
            paint_panel(cairo, &gallery->panels[first + i], GAP + i * (side + GAP), top, side, depth);
        top += depth + 2 * LINE + 1.5 * GAP;
    }
    return top;
}

static void paint_gallery(cairo_t *cairo, const void *gallery) {
    paint_rows(cairo, gallery);
}

Figure gallery_figure(const Gallery *gallery) {
    return (Figure){GAP + gallery->columns * (panel_side(gallery) + GAP), paint_rows(NULL, gallery), paint_gallery,
                    gallery};
}
