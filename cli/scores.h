// An Evaluation as results on stdout. Both leave out the classes that have no labels.
#pragma once
#include "infer/metrics.h"

#include <jansson.h>

// A table with a row for all classes and, if there are several, one for each; then the same for each part.
void scores_print(const Evaluation *evaluation, char *const *names, int class_count);

// map50, map50_95, precision, recall, f1, labels, images, protocol, confidence, classes[] and, for parts, subsets[].
json_t *scores_json(const Evaluation *evaluation, char *const *names, int class_count);
