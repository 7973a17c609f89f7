// Builds one HTML page that needs no other file.
#pragma once
#include "base/error.h"

#include <stdio.h>

typedef struct {
    FILE *stream; // for markup; all other text goes through page_text
    char *text;
    size_t size;
} Page;

bool page_open(Page *page, const char *title, Error *error);

// <tag>text</tag>, with the text escaped.
void page_text(Page *page, const char *tag, const char *format, ...) __attribute__((format(printf, 3, 4)));

void page_section(Page *page, const char *heading);

// Embeds an SVG or PNG file. Two that are not `wide` stand side by side.
bool page_figure(Page *page, const char *path, const char *caption, bool wide, Error *error);

// Writes the page, unless `path` is NULL, and releases it.
bool page_close(Page *page, const char *path, Error *error);
