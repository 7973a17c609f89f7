// The whole job: train, go on with sparsity, cut, fine-tune, measure and explain.
#pragma once
#include "jobs/variant.h"
#include "train/run.h"

typedef enum { STAGE_DENSE, STAGE_SPARSE, STAGE_FINETUNE, STAGE_COUNT } Stage;

// "cut" is the sparse model without its pushed channels; fine-tuning makes "pruned" of it.
typedef enum { VARIANT_DENSE, VARIANT_SPARSE, VARIANT_CUT, VARIANT_PRUNED, VARIANT_COUNT } VariantKind;

typedef struct {
    Variant variants[VARIANT_COUNT]; // scored on the validation images
    char *report_path;
} Slimming;

// For a RunRequest.
extern const char *const slim_outputs[];
extern const char *const stage_names[STAGE_COUNT];

// Goes on from whatever stages the run's folder holds. The result is freed even after a failure.
bool slim(const Run *run, Slimming *slimming, Error *error);
void slimming_free(Slimming *slimming);
