// A table of plain text, which prints in several notations.
#pragma once
#include <glib.h>
#include <stdbool.h>

typedef enum { NOTATION_PLAIN, NOTATION_MARKDOWN, NOTATION_LATEX, NOTATION_CSV } Notation;

// It starts zeroed. The first row holds the headings, and sets the number of columns.
typedef struct {
    char *caption;    // owned; CSV has none
    int text_columns; // the first ones, set flush left
    int columns, count;
    char **cells;
} Grid;

void grid_add(Grid *grid, const char *format, ...) __attribute__((format(printf, 2, 3)));
void grid_end_headings(Grid *grid);
void grid_print(const Grid *grid, Notation notation, GString *text);
void grid_free(Grid *grid);
