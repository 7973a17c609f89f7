// --split, and an Evaluation as results on stdout, without the classes that have no labels.
#pragma once
#include "cli/options.h"
#include "infer/metrics.h"

// The target gets a choice of images (jobs/labelled.h), and starts as SPLIT_UNCHOSEN.
void split_option(Parser *parser, int *split);

// A table with a row for all classes and, if there are several, one for each; then the same for each part.
void scores_print(const Evaluation *evaluation, char *const *names, int class_count);

// map50, map50_95, precision, recall, f1, labels, images, protocol, confidence, classes[] and, for parts, subsets[].
json_t *scores_json(const Evaluation *evaluation, char *const *names, int class_count);
