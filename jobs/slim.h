// The whole job: train, go on with sparsity, cut, fine-tune, measure and explain.
#pragma once
#include "train/run.h"

typedef enum { STAGE_DENSE, STAGE_SPARSE, STAGE_FINETUNE, STAGE_COUNT } Stage;

// "cut" is the sparse model without its pushed channels; fine-tuning makes "pruned" of it.
typedef enum { VARIANT_DENSE, VARIANT_SPARSE, VARIANT_CUT, VARIANT_PRUNED, VARIANT_COUNT } VariantKind;

typedef struct {
    const char *name;
    char *path; // NULL for the cut model, which is not kept
    Model *model;
    Summary summary;
    size_t bytes;
    double latency_ms; // one square image, from the tensor to the boxes
    Scores scores;     // on the validation images
} Variant;

typedef struct {
    Variant variants[VARIANT_COUNT];
    History histories[STAGE_COUNT];
    char *report_path;
} Slimming;

// For a RunRequest.
extern const char *const slim_outputs[];
extern const char *const stage_names[STAGE_COUNT];

// Goes on from whatever stages the run's folder holds. The result is freed even after a failure.
bool slim(const Run *run, Slimming *slimming, Error *error);
void slimming_free(Slimming *slimming);

// The before-and-after table: a heading row and a row for each measure; a label, each variant and the change.
enum { TABLE_ROWS = 10, TABLE_COLUMNS = VARIANT_COUNT + 2, CELL_SIZE = 24 };

typedef struct {
    char cells[TABLE_ROWS][TABLE_COLUMNS][CELL_SIZE];
} Table;

Table slimming_table(const Slimming *slimming);
