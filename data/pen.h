// Colours and text on a cairo context, for the files that draw.
#pragma once
#include <pango/pangocairo.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint32_t Ink; // 0xRRGGBB

enum { INK_WHITE = 0xFFFFFF, INK_BLACK = 0x1A1A1A };

void pen_ink(cairo_t *cairo, Ink ink, double opacity);

Ink ink_between(Ink from, Ink to, double share);

typedef struct {
    PangoLayout *layout;
    double width, height;
} Caption;

// One line of plain text in any script, `size` units high and shortened to `room`. Released by caption_free.
Caption caption_create(cairo_t *cairo, const char *text, double size, bool bold, double room);
void caption_show(cairo_t *cairo, const Caption *caption, double left, double top);
void caption_free(Caption *caption);

double caption_widest(const char *const *texts, int count, double size, double room);

// A place on a line's middle height, `share` of the way along it. A turned line runs upwards.
typedef struct {
    double x, y, share;
    bool turned;
} Spot;

void pen_text(cairo_t *cairo, const char *text, double size, double room, Spot spot);
