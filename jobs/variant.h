// One model's figures, for before-and-after tables.
#pragma once
#include "infer/evaluate.h"

typedef struct {
    const char *name;
    char *path; // NULL if it is not kept
    Model *model;
    Summary summary;
    size_t bytes;      // of its file, which is float32 whether it is pruned or not
    double latency_ms; // one square image, from the tensor to the boxes
    bool scored;
    Scores scores;
} Variant;

// Takes over the model, which is NULL if making it failed. `samples` is NULL without data.
bool variant_set(Variant *variant, Model *model, Device *device, const Subset *samples, const EvaluatorOptions *options,
                 Error *error);
void variant_clear(Variant *variant); // keeps its name

bool variants_time(Variant *variants, int count, Device *device, Type precision, Error *error);

enum { MOST_VARIANTS = 4, TABLE_ROWS = 10, CELL_SIZE = 24 };

// A heading row and a row for each measure; a label, each variant, and the change from the first to the last.
typedef struct {
    int rows, columns;
    char cells[TABLE_ROWS][MOST_VARIANTS + 2][CELL_SIZE];
} VariantTable;

VariantTable variants_table(const Variant *variants, int count);

// The model's architecture as a cfg that `train` takes, with the size and the anchors in use.
bool architecture_write(const Model *model, const char *path, Error *error);
