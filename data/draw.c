#include "data/draw.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/pen.h"

#include <math.h>
#include <string.h>

// Bright, and with green late, because most of the photos are of foliage.
static const Ink CLASS_INKS[] = {0xFFC21A, 0xFF3D7F, 0x22C7F2, 0xFF7A1F, 0x9B5CFF, 0xF5F5F5,
                                 0x2F6BFF, 0xE02424, 0x2EE6B8, 0xFFA3D7, 0xB8F22E, 0x9C5A2B};

Ink class_ink(int class_index) {
    return CLASS_INKS[class_index % COUNT_OF(CLASS_INKS)];
}

static Ink legible_on(Ink ink) {
    return 0.299 * (ink >> 16) + 0.587 * (ink >> 8 & 255) + 0.114 * (ink & 255) > 140 ? INK_BLACK : INK_WHITE;
}

static float shared_area(Box a, Box b) {
    return fmaxf(0, fminf(a.right, b.right) - fmaxf(a.left, b.left)) *
           fmaxf(0, fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top));
}

// Of the places around `box`, the first that covers least of the tags already placed.
static Box place_tag(const Overlay *overlay, Box box, float width, float height, const Box *placed, int count) {
    float edge = overlay->line_width / 2, least = INFINITY;
    float lefts[] = {box.left - edge, box.right + edge - width}, tops[] = {box.top - height, box.bottom, box.top};
    Box best = {0};
    for (int i = 0; i < COUNT_OF(lefts) * COUNT_OF(tops) && least > 0; i++) {
        float left = roundf(fmaxf(0, fminf(lefts[i % 2], overlay->width - width)));
        float top = roundf(fmaxf(0, fminf(tops[i / 2], overlay->height - height)));
        Box tag = {left, top, left + width, top + height};
        float covered = 0;
        for (int j = 0; j < count; j++)
            covered += shared_area(tag, placed[j]);
        if (covered < least) {
            least = covered;
            best = tag;
        }
    }
    return best;
}

static Caption tag_caption(cairo_t *cairo, const Overlay *overlay, const Detection *detection) {
    const char *name = overlay->class_names[detection->class_index];
    char *text = detection->score < 0 ? text_copy(name) : text_format(ISOLATED " %.2f", name, detection->score);
    Caption caption = caption_create(cairo, text, overlay->text_size, false, 20 * overlay->text_size);
    free(text);
    return caption;
}

// In a crowd, tags would bury the heat. A box is in one if its tag comes within its own height of another box.
static bool stands_apart(const Overlay *overlay, int index, Box tag) {
    float reach = tag.bottom - tag.top;
    Box around = {tag.left - reach, tag.top - reach, tag.right + reach, tag.bottom + reach};
    for (int i = 0; i < overlay->count; i++)
        if (i != index && shared_area(around, overlay->detections[i].box) > 0)
            return false;
    return true;
}

static void paint_tag(cairo_t *cairo, Box tag, Ink ink, Caption *caption, float padding) {
    pen_ink(cairo, ink, 1);
    cairo_rectangle(cairo, tag.left, tag.top, tag.right - tag.left, tag.bottom - tag.top);
    cairo_fill(cairo);
    pen_ink(cairo, legible_on(ink), 1);
    caption_show(cairo, caption, tag.left + padding, tag.top);
}

// Earlier detections choose their places first and are painted last, so the surest stay legible in a crowd.
static void paint_tags(cairo_t *cairo, const Overlay *overlay) {
    Caption *captions = NEW(Caption, overlay->count);
    Box *tags = NEW(Box, overlay->count);
    float padding = roundf(overlay->text_size / 4);
    for (int i = 0; i < overlay->count; i++) {
        captions[i] = tag_caption(cairo, overlay, &overlay->detections[i]);
        tags[i] = place_tag(overlay, overlay->detections[i].box, ceil(captions[i].width) + 2 * padding,
                            ceil(captions[i].height), tags, i);
    }
    for (int i = overlay->count - 1; i >= 0; i--) {
        if (!overlay->over_heat || stands_apart(overlay, i, tags[i]))
            paint_tag(cairo, tags[i], class_ink(overlay->detections[i].class_index), &captions[i], padding);
        caption_free(&captions[i]);
    }
    free(tags);
    free(captions);
}

static void paint_boxes(cairo_t *cairo, const Overlay *overlay) {
    double inset = fmod(overlay->line_width, 2) / 2; // a line of odd width is sharp on pixel centres
    cairo_set_line_width(cairo, overlay->line_width);
    for (int i = overlay->count - 1; i >= 0; i--) {
        Box box = overlay->detections[i].box;
        double left = roundf(box.left) + inset, top = roundf(box.top) + inset;
        cairo_rectangle(cairo, left, top, roundf(box.right) - inset - left, roundf(box.bottom) - inset - top);
        pen_ink(cairo, class_ink(overlay->detections[i].class_index), overlay->over_heat ? 0.5 : 1);
        cairo_stroke(cairo);
    }
}

void draw_overlay(cairo_t *cairo, const Overlay *overlay) {
    paint_boxes(cairo, overlay);
    if (overlay->text_size > 0) // else the boxes alone are wanted
        paint_tags(cairo, overlay);
}

// Lays a surface of premultiplied ARGB over the image, with its first pixel at (left, top).
static void blend_surface(Image *image, cairo_surface_t *surface, int left, int top) {
    cairo_surface_flush(surface);
    const uint32_t *words = (const uint32_t *)cairo_image_surface_get_data(surface);
    int width = cairo_image_surface_get_width(surface), stride = cairo_image_surface_get_stride(surface) / 4;
    for (int y = 0; y < cairo_image_surface_get_height(surface); y++) {
        uint8_t *pixel = image->pixels + ((size_t)(top + y) * image->width + left) * 3;
        for (int x = 0; x < width; x++, pixel += 3) {
            uint32_t word = words[y * stride + x], clear = 255 - (word >> 24);
            for (int c = 0; word && c < 3; c++)
                pixel[c] = (word >> (16 - 8 * c) & 255) + pixel[c] * clear / 255;
        }
    }
}

void draw_on_image(Image *image, Painter paint, const void *context) {
    enum { PATCH = 4096 }; // a cairo surface cannot hold a panorama
    for (int top = 0; top < image->height; top += PATCH)
        for (int left = 0; left < image->width; left += PATCH) {
            cairo_surface_t *surface = cairo_image_surface_create(
                CAIRO_FORMAT_ARGB32, LESSER(PATCH, image->width - left), LESSER(PATCH, image->height - top));
            cairo_t *cairo = cairo_create(surface);
            cairo_translate(cairo, -left, -top);
            paint(cairo, context);
            cairo_destroy(cairo);
            blend_surface(image, surface, left, top);
            cairo_surface_destroy(surface);
        }
}

Overlay overlay_for(const Image *image, const Detection *detections, int count, char *const *class_names) {
    float side = sqrtf((float)image->width * image->height);
    return (Overlay){image->width,        image->height, detections, count, class_names, fmaxf(1, roundf(side / 320)),
                     fmaxf(9, side / 52), false};
}

static void paint_overlay(cairo_t *cairo, const void *overlay) {
    draw_overlay(cairo, overlay);
}

void draw_detections(Image *image, const Detection *detections, int count, char *const *class_names) {
    Overlay overlay = overlay_for(image, detections, count, class_names);
    if (count)
        draw_on_image(image, paint_overlay, &overlay);
}

void draw_detections_over_heat(Image *image, const Detection *detections, int count, char *const *class_names) {
    Overlay overlay = overlay_for(image, detections, count, class_names);
    overlay.over_heat = true;
    draw_on_image(image, paint_overlay, &overlay);
}

static float mix(float from, float to, float share) {
    return from + (to - from) * share;
}

float heat_at(const float *heat, int width, int height, float x, float y) {
    x = LESSER(GREATER(x - 0.5F, 0), (float)(width - 1));
    y = LESSER(GREATER(y - 0.5F, 0), (float)(height - 1));
    int left = (int)x, top = (int)y, right = LESSER(left + 1, width - 1);
    const float *upper = heat + (size_t)top * width, *lower = heat + (size_t)LESSER(top + 1, height - 1) * width;
    return mix(mix(upper[left], upper[right], x - left), mix(lower[left], lower[right], x - left), y - top);
}

enum { SHADES = 1024, OPAQUE = 1 << 16 };

typedef struct {
    uint32_t colour[3]; // times the opacity
    uint32_t clear;     // of OPAQUE
} Shade;

// The usual blue-to-red scale, fading out at the cold end so that the photo stays readable.
static Shade shade_of(float heat) {
    static const float RAMP[][4] = {{40, 40, 200, 0},     {30, 110, 255, 0.45F}, {20, 215, 205, 0.55F},
                                    {225, 240, 40, 0.6F}, {255, 140, 10, 0.65F}, {225, 15, 15, 0.7F}};
    float place = heat * (COUNT_OF(RAMP) - 1);
    int stop = LESSER((int)place, COUNT_OF(RAMP) - 2);
    float opacity = OPAQUE * mix(RAMP[stop][3], RAMP[stop + 1][3], place - stop);
    Shade shade = {.clear = OPAQUE - (uint32_t)opacity};
    for (int c = 0; c < 3; c++)
        shade.colour[c] = (uint32_t)(opacity * mix(RAMP[stop][c], RAMP[stop + 1][c], place - stop)) + OPAQUE / 2;
    return shade;
}

// A pixel's centre in cells of a grid that reaches from `start` to `end`, or -1 if it lies outside.
static float place_on_grid(int pixel, float start, float end, int cells) {
    float share = ((float)pixel + 0.5F - start) / (end - start);
    return share >= 0 && share <= 1 ? share * (float)cells : -1;
}

// `heat` is one row of cells, with the first and the last repeated.
static void tint_row(uint8_t *pixel, int count, const float *columns, const float *heat, const Shade *shades) {
    for (int x = 0; x < count; x++, pixel += 3) {
        if (columns[x] < 0)
            continue;
        int cell = (int)(columns[x] + 0.5F);
        float value = mix(heat[cell], heat[cell + 1], columns[x] + 0.5F - (float)cell);
        const Shade *shade = &shades[(int)(LESSER(GREATER(value, 0), 1) * SHADES + 0.5F)];
        for (int c = 0; c < 3; c++)
            pixel[c] = (uint8_t)((pixel[c] * shade->clear + shade->colour[c]) / OPAQUE);
    }
}

void draw_heat(Image *image, const float *heat, int width, int height, Box extent) {
    Shade shades[SHADES + 1];
    for (int i = 0; i <= SHADES; i++)
        shades[i] = shade_of((float)i / SHADES);
    float *columns = NEW(float, image->width);
    for (int x = 0; x < image->width; x++)
        columns[x] = place_on_grid(x, extent.left, extent.right, width);
#pragma omp parallel for
    for (int y = 0; y < image->height; y++) {
        float place = place_on_grid(y, extent.top, extent.bottom, height), *row = NEW(float, width + 2);
        for (int cell = 0; cell < width + 2; cell++)
            row[cell] = heat_at(heat, width, height, (float)cell - 0.5F, place);
        if (place >= 0)
            tint_row(image->pixels + (size_t)y * image->width * 3, image->width, columns, row, shades);
        free(row);
    }
    free(columns);
}

static void draw_targets(Image *image, int place, const Target *targets, int target_count, char *const *class_names) {
    Detection *boxes = NEW(Detection, target_count);
    int count = 0;
    for (int i = 0; i < target_count; i++)
        if (targets[i].image == place)
            boxes[count++] = (Detection){targets[i].box, -1, targets[i].class_index};
    draw_detections(image, boxes, count, class_names);
    free(boxes);
}

bool draw_batch(const uint8_t *pixels, int count, int size, const Target *targets, int target_count,
                char *const *class_names, const char *path, Error *error) {
    enum { GAP = 6 };
    int columns = GREATER(1, (int)ceil(sqrt(count))), pitch = size + GAP;
    size_t row_bytes = (size_t)size * 3;
    Image sheet = {0}, cell = {0};
    bool ok = image_create(&sheet, columns * pitch + GAP, DIVIDE_UP(count, columns) * pitch + GAP, error) &&
              image_create(&cell, size, size, error);
    if (ok)
        memset(sheet.pixels, 255, (size_t)sheet.width * sheet.height * 3);
    for (int i = 0; ok && i < count; i++) {
        memcpy(cell.pixels, pixels + row_bytes * size * i, row_bytes * size);
        draw_targets(&cell, i, targets, target_count, class_names);
        size_t left = GAP + i % columns * pitch, top = GAP + i / columns * pitch;
        for (int y = 0; y < size; y++)
            memcpy(sheet.pixels + ((top + y) * sheet.width + left) * 3, cell.pixels + y * row_bytes, row_bytes);
    }
    ok = ok && image_write(path, &sheet, error);
    free(cell.pixels);
    free(sheet.pixels);
    return ok;
}
