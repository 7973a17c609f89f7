#include "data/readers/sheet.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <csv.h>
#include <glib.h>
#include <string.h>

enum { SHEET_LIMIT = 256 << 20 };

typedef struct {
    Sheet *sheet;
    SheetRow row;
    bool filled;
} Parse;

// An apostrophe keeps a spreadsheet from taking text for a formula, and is not part of that text.
static void take_cell(void *bytes, size_t size, void *user) {
    Parse *parse = user;
    char *cell = text_format("%.*s", (int)size, size ? (const char *)bytes : "");
    const char *text = text_trim(text_plain_spaces(cell));
    text += text[0] == '\'' && text[1] && strchr("=+-@", text[1]);
    parse->filled |= *text != 0;
    names_take(&parse->row.cells, text_copy(text));
    free(cell);
}

static void end_row(int ending, void *user) {
    (void)ending;
    Parse *parse = user;
    if (parse->filled)
        APPEND(parse->sheet->rows, parse->sheet->count, parse->row);
    else
        names_free(&parse->row.cells);
    parse->row.cells = (Names){0};
    parse->filled = false;
}

// The one that the most lines have outside quotes. With semicolons or tabs, commas may be decimal marks.
static char find_separator(const char *text) {
    static const char separators[] = "\t;,";
    int lines[3] = {0}, seen = 0, best = 0;
    bool quoted = false;
    for (; *text; text++) {
        const char *found = quoted ? NULL : strchr(separators, *text);
        quoted ^= *text == '"';
        if (found && !(seen & 1 << (found - separators))) {
            seen |= 1 << (found - separators);
            lines[found - separators]++;
        } else if (*text == '\n' || *text == '\r') {
            seen = 0;
        }
    }
    for (int i = 1; i < COUNT_OF(lines); i++)
        best = lines[i] > lines[best] ? i : best;
    return separators[best];
}

static bool parse_lines(const char *path, char *text, Sheet *sheet, Error *error) {
    struct csv_parser parser;
    Parse parse = {.sheet = sheet};
    csv_init(&parser, CSV_STRICT_FINI);
    csv_set_delim(&parser, (unsigned char)find_separator(text));
    bool ok = true;
    for (char *line; ok && (line = text_next_line(&text));) {
        parse.row.line++;
        ok = g_utf8_validate(line, -1, NULL) ||
             FAIL(error, "%s:%d: is not UTF-8; save the file as \"CSV UTF-8\"", path, parse.row.line);
        csv_parse(&parser, line, strlen(line), take_cell, end_row, &parse);
        csv_parse(&parser, "\n", 1, take_cell, end_row, &parse);
    }
    int rows = sheet->count;
    csv_fini(&parser, take_cell, end_row, &parse);
    if (ok && sheet->count > rows) // every line was ended, so only an open quote leaves a row over
        ok = FAIL(error, "%s:%d: a quote is never closed; close or remove it", path,
                  rows ? sheet->rows[rows - 1].line + 1 : 1);
    names_free(&parse.row.cells);
    csv_free(&parser);
    return ok;
}

bool sheet_read(const char *path, Sheet *sheet, Error *error) {
    if (text_ends_with(path, ".xlsx") || text_ends_with(path, ".xls") || text_ends_with(path, ".ods"))
        return FAIL(error, "%s: is a workbook; save it as \"CSV UTF-8\"", path);
    char *text = file_read_text(path, SHEET_LIMIT, error);
    bool ok = text && parse_lines(path, text, sheet, error);
    free(text);
    return ok;
}

void sheet_free(Sheet *sheet) {
    for (int i = 0; i < sheet->count; i++)
        names_free(&sheet->rows[i].cells);
    free(sheet->rows);
    *sheet = (Sheet){0};
}

const char *sheet_cell(const SheetRow *row, int column) {
    return column < row->cells.count ? row->cells.items[column] : "";
}
