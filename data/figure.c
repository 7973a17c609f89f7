#include "data/figure.h"

#include "base/files.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/pen.h"

#include <cairo-svg.h>
#include <math.h>
#include <string.h>

enum { PNG_SCALE = 2 };

static bool paint(Figure figure, cairo_surface_t *surface, double scale, const char *path, Error *error) {
    cairo_t *cairo = cairo_create(surface);
    cairo_scale(cairo, scale, scale);
    cairo_set_line_join(cairo, CAIRO_LINE_JOIN_ROUND);
    pen_ink(cairo, INK_WHITE, 1);
    cairo_paint(cairo);
    figure.paint(cairo, figure.content);
    cairo_status_t status = cairo_status(cairo);
    cairo_destroy(cairo);
    cairo_surface_finish(surface);
    status = status ? status : cairo_surface_status(surface);
    cairo_surface_destroy(surface);
    return !status || FAIL(error, "%s: %s", path, cairo_status_to_string(status));
}

static cairo_status_t append_bytes(void *array, const unsigned char *bytes, unsigned int size) {
    g_byte_array_append(array, bytes, size);
    return CAIRO_STATUS_SUCCESS;
}

static gboolean put_rank(const GMatchInfo *match, GString *result, void *ranks) {
    char *lead = g_match_info_fetch(match, 1), *name = g_match_info_fetch(match, 2);
    const char *rank = g_hash_table_lookup(ranks, name);
    if (!rank) {
        char *next = g_strdup_printf("part%u", g_hash_table_size(ranks));
        g_hash_table_insert(ranks, g_strdup(name), next);
        rank = next;
    }
    g_string_append_printf(result, "%s%s", lead, rank);
    g_free(lead);
    g_free(name);
    return FALSE;
}

// Cairo numbers its surfaces through the whole process, so the bytes would depend on what was drawn before.
static bool write_renumbered(const GByteArray *svg, const char *path, Error *error) {
    GRegex *names = g_regex_new("( id=\"|href=\"#)((?:surface|image|source-)[0-9]+)", G_REGEX_RAW, 0, NULL);
    GHashTable *ranks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    char *text = g_regex_replace_eval(names, (const char *)svg->data, svg->len, 0, 0, put_rank, ranks, NULL);
    bool ok = file_write(path, text, strlen(text), error);
    g_free(text);
    g_hash_table_unref(ranks);
    g_regex_unref(names);
    return ok;
}

static bool write_svg(Figure figure, const char *path, Error *error) {
    GByteArray *bytes = g_byte_array_new();
    cairo_surface_t *surface = cairo_svg_surface_create_for_stream(append_bytes, bytes, figure.width, figure.height);
    cairo_svg_surface_restrict_to_version(surface, CAIRO_SVG_VERSION_1_1);
    bool ok = paint(figure, surface, 1, path, error) && write_renumbered(bytes, path, error);
    g_byte_array_unref(bytes);
    return ok;
}

static bool write_png(Figure figure, const char *path, Error *error) {
    Image image;
    if (!image_create(&image, (int)ceil(figure.width * PNG_SCALE), (int)ceil(figure.height * PNG_SCALE), error))
        return false;
    size_t count = (size_t)image.width * image.height;
    uint32_t *words = g_new0(uint32_t, count);
    bool ok = paint(figure,
                    cairo_image_surface_create_for_data((unsigned char *)words, CAIRO_FORMAT_RGB24, image.width,
                                                        image.height, 4 * image.width),
                    PNG_SCALE, path, error);
    for (size_t i = 0; i < count; i++)
        for (int colour = 0; colour < 3; colour++)
            image.pixels[3 * i + colour] = (uint8_t)(words[i] >> (16 - 8 * colour));
    g_free(words);
    ok = ok && image_write(path, &image, error);
    free(image.pixels);
    return ok;
}

bool figure_write(Figure figure, const char *path, Error *error) {
    if (text_ends_with(path, ".svg"))
        return write_svg(figure, path, error);
    return text_ends_with(path, ".png") ? write_png(figure, path, error)
                                        : FAIL(error, "%s: a plot's name must end in .png or .svg", path);
}
