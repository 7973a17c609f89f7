#include "data/pen.h"

#include "base/log.h"

#include <math.h>
#include <stdatomic.h>

void pen_ink(cairo_t *cairo, Ink ink, double opacity) {
    cairo_set_source_rgba(cairo, (ink >> 16) / 255.0, (ink >> 8 & 255) / 255.0, (ink & 255) / 255.0, opacity);
}

Ink ink_between(Ink from, Ink to, double share) {
    Ink ink = 0;
    for (int shift = 0; shift < 24; shift += 8)
        ink |= (Ink)lrint((from >> shift & 255) * (1 - share) + (to >> shift & 255) * share) << shift;
    return ink;
}

// Pictures are viewed at any zoom, so glyphs are not fitted to one screen's pixels and subpixels.
static void set_font(PangoLayout *layout, double size, bool bold) {
    cairo_font_options_t *options = cairo_font_options_create();
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    pango_cairo_context_set_font_options(pango_layout_get_context(layout), options);
    pango_context_set_round_glyph_positions(pango_layout_get_context(layout), false);
    cairo_font_options_destroy(options);

    PangoFontDescription *font = pango_font_description_from_string(bold ? "sans-serif bold" : "sans-serif");
    pango_font_description_set_absolute_size(font, size * PANGO_SCALE);
    pango_layout_set_font_description(layout, font);
    pango_font_description_free(font);
}

static void warn_of_missing_letters(PangoLayout *layout) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (pango_layout_get_unknown_glyphs_count(layout) > 0 && !atomic_flag_test_and_set(&warned))
        log_warning("no installed font has all the letters of '%s'; install one, such as fonts-wqy-microhei (Chinese, "
                    "Japanese, Korean) or fonts-noto-core (most others)",
                    pango_layout_get_text(layout));
}

Caption caption_create(cairo_t *cairo, const char *text, double size, bool bold, double room) {
    PangoLayout *layout = pango_cairo_create_layout(cairo);
    set_font(layout, size, bold);
    char *valid = g_utf8_make_valid(text, -1);
    pango_layout_set_text(layout, valid, -1);
    g_free(valid);
    pango_layout_set_single_paragraph_mode(layout, true);
    pango_layout_set_auto_dir(layout, false); // keeps right-to-left text at the layout's left edge
    pango_layout_set_ellipsize(layout, PANGO_ELLIPSIZE_MIDDLE);
    pango_layout_set_width(layout, pango_units_from_double(room));
    warn_of_missing_letters(layout);
    int width, height;
    pango_layout_get_size(layout, &width, &height);
    return (Caption){layout, pango_units_to_double(width), pango_units_to_double(height)};
}

void caption_show(cairo_t *cairo, const Caption *caption, double left, double top) {
    cairo_move_to(cairo, left, top);
    pango_cairo_update_layout(cairo, caption->layout);
    pango_cairo_show_layout(cairo, caption->layout);
    cairo_new_path(cairo);
}

void caption_free(Caption *caption) {
    g_object_unref(caption->layout);
}

double caption_widest(const char *const *texts, int count, double size, double room) {
    cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_A8, 1, 1);
    cairo_t *cairo = cairo_create(surface);
    double widest = 0;
    for (int i = 0; i < count; i++) {
        Caption caption = caption_create(cairo, texts[i], size, false, room);
        widest = fmax(widest, caption.width);
        caption_free(&caption);
    }
    cairo_destroy(cairo);
    cairo_surface_destroy(surface);
    return widest;
}

void pen_text(cairo_t *cairo, const char *text, double size, double room, Spot spot) {
    Caption caption = caption_create(cairo, text, size, false, room);
    cairo_save(cairo);
    cairo_translate(cairo, spot.x, spot.y);
    cairo_rotate(cairo, spot.turned ? -M_PI / 2 : 0);
    caption_show(cairo, &caption, -spot.share * caption.width, -caption.height / 2);
    cairo_restore(cairo);
    caption_free(&caption);
}
