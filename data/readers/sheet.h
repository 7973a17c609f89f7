// A CSV file as spreadsheets save it: with commas, semicolons or tabs.
#pragma once
#include "base/error.h"
#include "base/names.h"

typedef struct {
    Names cells; // trimmed
    int line;
} SheetRow;

typedef struct {
    SheetRow *rows; // those that are not empty
    int count;
} Sheet;

// Fills a zeroed sheet, which must be freed also after a failure.
bool sheet_read(const char *path, Sheet *sheet, Error *error);
void sheet_free(Sheet *sheet);

const char *sheet_cell(const SheetRow *row, int column); // empty past the row's end
