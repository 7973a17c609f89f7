#include "jobs/page.h"

#include "base/files.h"
#include "base/text.h"

#include <glib.h>
#include <stdlib.h>

enum { MOST_FIGURE_BYTES = 256 << 20 };

static const char STYLE[] =
    "body{font:16px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:68em;margin:2em auto;padding:0 1em}"
    "h1,p,figcaption,th{overflow-wrap:anywhere}h2{margin-top:1.8em;break-after:avoid}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums;margin-bottom:1.5em}tr{break-inside:avoid}"
    "th,td{padding:.25em .8em;text-align:right;border-bottom:1px solid #ddd}th+th{white-space:nowrap}"
    "tr>:first-child{min-width:8em;text-align:left;padding-left:0}tr:not(:has(td))>*{border-color:#222}"
    "caption{text-align:left;break-after:avoid}.small{font-size:.85em}.small tbody th{font-weight:400}"
    "figure{display:inline-block;vertical-align:top;width:48%;margin:0 1% 1.2em 0;break-inside:avoid}"
    "figure.wide{display:block;width:100%}img{width:100%}.wide img{width:auto;max-width:100%}"
    "figcaption{font-size:.85em;color:#555}"
    "pre{background:#f5f5f5;padding:1em;columns:14em}"
    "@media print{body{font-size:9pt;margin:0;orphans:1;widows:1}th,td{padding:.2em .5em}"
    "img{max-height:230mm;object-fit:contain}}";

static char *escape(const char *text) {
    char *valid = g_utf8_make_valid(text, -1), *escaped = g_markup_escape_text(valid, -1);
    g_free(valid);
    return escaped;
}

bool page_open(Page *page, const char *title, Error *error) {
    page->stream = open_memstream(&page->text, &page->size);
    if (!page->stream)
        return FAIL(error, "out of memory");
    fprintf(page->stream,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width\">\n<style>%s</style>\n",
            STYLE);
    page_text(page, "title", "%s", title);
    page_text(page, "h1", "%s", title);
    return true;
}

void page_text(Page *page, const char *tag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments), *escaped = escape(text);
    va_end(arguments);
    fprintf(page->stream, "<%s>%s</%s>\n", tag, escaped, tag);
    g_free(text);
    g_free(escaped);
}

void page_section(Page *page, const char *heading) {
    page_text(page, "h2", "%s", heading);
}

bool page_figure(Page *page, const char *path, const char *caption, bool wide, Error *error) {
    size_t size;
    void *bytes = file_read(path, MOST_FIGURE_BYTES, &size, error);
    if (!bytes)
        return false;
    const char *type = text_ends_with(path, ".svg") ? "svg+xml" : "png";
    char *encoded = g_base64_encode(bytes, size), *escaped = escape(caption);
    fprintf(page->stream,
            "<figure%s><img alt=\"%s\" src=\"data:image/%s;base64,%s\"><figcaption>%s</figcaption></figure>\n",
            wide ? " class=\"wide\"" : "", escaped, type, encoded, escaped);
    g_free(encoded);
    g_free(escaped);
    free(bytes);
    return true;
}

bool page_close(Page *page, const char *path, Error *error) {
    fputs("</html>\n", page->stream);
    bool whole = fclose(page->stream) == 0;
    bool ok = !path || (whole ? file_write(path, page->text, page->size, error) : FAIL(error, "out of memory"));
    free(page->text);
    return ok;
}
