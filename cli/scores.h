// An Evaluation as results on stdout. Both leave out the classes that have no labels.
#pragma once
#include "infer/metrics.h"
#include "nn/model.h"

#include <jansson.h>

// A table with a row for all classes and, if there are several, one for each.
void scores_print(const Evaluation *evaluation, const Model *model);

// map50, map50_95, precision, recall, f1, labels, images, protocol, confidence and classes[].
json_t *scores_json(const Evaluation *evaluation, const Model *model);
