// Writes detections as they come, in the JSON format that pycocotools' loadRes takes.
#pragma once
#include "data/split.h"
#include "infer/detector.h"

typedef struct CocoResults CocoResults;

// Classes that the data set lacks are left out, since they have no id.
CocoResults *coco_results_open(const char *path, const Subset *samples, const Model *model, Error *error);
void coco_results_free(CocoResults *results);

// Fits an evaluator's `observe`.
void coco_results_add(void *observer, const Sample *sample, Detections found);

// Only now does the file appear at its path.
bool coco_results_finish(CocoResults *results, Error *error);
