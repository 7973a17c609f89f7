// A square table of counts, drawn as shaded cells. It grows with its side, so that the names stay legible.
#pragma once
#include "data/figure.h"

typedef struct {
    const char *row_label, *column_label;
    const char *const *names; // of both rows and columns
    const int *counts;        // [side][side]; each is shaded by its share of its row
    int side;
} Matrix;

Figure matrix_figure(const Matrix *matrix);
