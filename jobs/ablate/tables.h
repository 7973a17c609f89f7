// A measured study's results.
#pragma once
#include "jobs/ablate/ablate.h"

enum { STUDY_SCORES = 5, WHOLE = -1 };

// As CSV and JSON spell them.
extern const char *const study_score_keys[STUDY_SCORES], *const study_cost_keys[COST_COUNT];

// One row's scores over its seeds, on the whole split or one part of it, for all classes or one.
typedef struct {
    const Row *row;
    const char *tag, *value, *class_name; // NULL for all
    int label_count;
    double means[STUDY_SCORES], deviations[STUDY_SCORES]; // the sample's; NaN for one seed
} Line;

// `part` and `class_index` may be WHOLE.
Line study_line(const Study *study, const Row *row, int part, int class_index);
double row_cost(const Row *row, CostKind kind); // the mean; NaN for a results file

// The main table and those by tag, for a terminal. The caller frees it.
char *study_print(const Study *study);
bool study_write_tables(const Study *study, Error *error);
