#include "jobs/grid.h"

#include "base/escape.h"
#include "base/memory.h"

// Sets box 0, shrunk to the page's width if it is wider and the document has graphicx.
#define LATEX_FITTED                                                                                                   \
    "\\providecommand\\resizebox[3]{#3}%\n"                                                                            \
    "\\ifdim\\wd0>\\linewidth\\resizebox{\\linewidth}{!}{\\usebox0}\\else\\usebox0\\fi\n"

typedef struct {
    char *(*escape)(const char *text);
    const char *start, *between, *end; // of a row
} Style;

static const Style styles[] = {[NOTATION_PLAIN] = {escape_plain, "", "  ", "\n"},
                               [NOTATION_MARKDOWN] = {escape_markdown, "| ", " | ", " |\n"},
                               [NOTATION_LATEX] = {escape_latex, "", " & ", " \\\\\n"},
                               [NOTATION_CSV] = {escape_csv, "", ",", "\n"}};

void grid_add(Grid *grid, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *cell = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    APPEND(grid->cells, grid->count, cell);
}

void grid_end_headings(Grid *grid) {
    grid->columns = grid->count;
}

// In a terminal's cells.
static int width_of(const char *text) {
    int width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += g_unichar_iswide(g_utf8_get_char(text)) ? 2 : !g_unichar_iszerowidth(g_utf8_get_char(text));
    return width;
}

// `widths` is NULL where columns are not lined up.
static void print_row(const Grid *grid, const Style *style, char *const *cells, const int *widths, GString *text) {
    for (int column = 0; column < grid->columns; column++) {
        int gap = widths ? widths[column] - width_of(cells[column]) : 0;
        bool left = column < grid->text_columns;
        g_string_append_printf(text, "%s%*s%s%*s", column ? style->between : style->start, left ? 0 : gap, "",
                               cells[column], left ? gap : 0, "");
    }
    g_string_append(text, style->end);
}

static void print_opening(const Grid *grid, Notation notation, GString *text) {
    if (notation == NOTATION_CSV)
        return;
    char *caption = styles[notation].escape(grid->caption);
    g_string_append(text, text->len ? "\n" : "");
    if (notation == NOTATION_LATEX) {
        g_string_append_printf(
            text,
            "\\begin{table*}\n\\centering\\footnotesize\\setlength{\\tabcolsep}{3pt}\n\\caption{%s}\n"
            "\\sbox0{\\begin{tabular}{",
            caption);
        for (int column = 0; column < grid->columns; column++)
            g_string_append_c(text, column < grid->text_columns ? 'l' : 'r');
        g_string_append(text, "}\n\\hline\n");
    } else {
        g_string_append_printf(text, "%s\n\n", caption);
    }
    free(caption);
}

static void print_rule(const Grid *grid, Notation notation, const int *widths, GString *text) {
    if (notation == NOTATION_LATEX)
        g_string_append(text, "\\hline\n");
    for (int column = 0; notation == NOTATION_MARKDOWN && column < grid->columns; column++) {
        char *dashes = g_strnfill(widths[column] + 1, '-');
        g_string_append_printf(text, "|%s%c%s", dashes, column < grid->text_columns ? '-' : ':',
                               column == grid->columns - 1 ? "|\n" : "");
        g_free(dashes);
    }
}

void grid_print(const Grid *grid, Notation notation, GString *text) {
    const Style *style = &styles[notation];
    char **cells = NEW(char *, grid->count);
    int *widths = NEW(int, grid->columns);
    bool lined_up = notation != NOTATION_CSV;
    for (int i = 0; i < grid->count; i++) {
        cells[i] = style->escape(grid->cells[i]);
        if (lined_up)
            widths[i % grid->columns] = GREATER(widths[i % grid->columns], width_of(cells[i]));
    }
    print_opening(grid, notation, text);
    for (int first = 0; first < grid->count; first += grid->columns) {
        print_row(grid, style, cells + first, lined_up ? widths : NULL, text);
        if (first == 0)
            print_rule(grid, notation, widths, text);
    }
    if (notation == NOTATION_LATEX)
        g_string_append(text, "\\hline\n\\end{tabular}}\n" LATEX_FITTED "\\end{table*}\n");
    for (int i = 0; i < grid->count; i++)
        free(cells[i]);
    free(cells);
    free(widths);
}

void grid_free(Grid *grid) {
    for (int i = 0; i < grid->count; i++)
        g_free(grid->cells[i]);
    free(grid->cells);
    free(grid->caption);
}
