// An ablation study: rows trained with several seeds on one split, then scored and timed alike.
#pragma once
#include "train/run.h"

#define STUDY_FILE "study.json"
#define MARKDOWN_FILE "ablation.md"
#define CSV_FILE "ablation.csv"
#define LATEX_FILE "ablation.tex"

enum { MOST_SEEDS = 100 };

typedef enum { COST_PARAMETERS, COST_GFLOPS, COST_MEGABYTES, COST_FRAMES_A_SECOND, COST_COUNT } CostKind;

// One row with one seed.
typedef struct {
    char *folder, *model; // NULL for a results file. The model's file is written last, and marks the run as finished
    Evaluation evaluation;
    double costs[COST_COUNT];
} Replicate;

typedef struct {
    char *name, *path;
    char *key; // its folder's name; NULL for a results file
    bool clusters, prunes;
    int size;
    Replicate *replicates;
    int replicate_count;
} Row;

typedef struct {
    // The caller sets these.
    RunRequest request; // what the runs share; its outputs are `study_outputs`
    Run *base;          // with its workshop; it gets the data, and the caller closes it
    int seed_count;
    Split split; // to score; SPLIT_NONE takes the test images if they have labels
    Protocol protocol;
    const char *sheet, *categories; // as for tags_read and baseline_evaluate
    const char *const *tag_names;
    int tag_name_count;

    Row *rows;
    int row_count;
    char *split_record;
    struct json_t *record; // what STUDY_FILE holds
    Tags tags;
    Subset scored;
} Study;

extern const char *const study_outputs[];

// Takes [NAME=]CFG[+kmeans][+prune] or [NAME=]RESULTS.json.
bool study_add_row(Study *study, const char *word, Error *error);

// Checks every row, trains what the folder lacks, measures all and writes the tables and the curves.
bool ablate(Study *study, Error *error);
void study_free(Study *study); // also after a failure

// The steps of `ablate`, in their order. Nothing is written before study_begin.
bool study_open(Study *study, Error *error);
bool study_admit_row(Study *study, const Row *row, const Run *run, Error *error);
bool study_score_results(const Study *study, Row *row, Error *error);
bool study_begin(Study *study, Error *error);
bool study_measure(const Study *study, Error *error);
bool study_draw_curves(const Study *study, Error *error);

// What one of a row's runs writes.
const char *const *row_outputs(const Row *row);

// The part of a recipe that all rows share. Pruned rows may be added later, with a goal of their own.
Recipe without_pruning(Recipe recipe);
