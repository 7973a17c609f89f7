// Scores a COCO results file, as other detectors write it, under the rules that a model is scored by.
#pragma once
#include "infer/scorer.h"

typedef struct {
    Protocol protocol;
    float confidence;       // the least score that counts
    const Tags *by;         // or NULL
    const char *categories; // the names of category_id 0, 1 ..., with commas; NULL to work them out
    int most_detections;    // as in EvaluatorOptions
} BaselineOptions;

// The evaluation's classes are the data set's.
bool baseline_evaluate(const char *path, const Subset *samples, const BaselineOptions *options, Evaluation *evaluation,
                       Error *error);
