// What the image and category ids of a COCO results file mean in a data set.
#pragma once
#include "data/split.h"

#include <jansson.h>

typedef struct BaselineIds BaselineIds;

// `categories` is as in BaselineOptions.
BaselineIds *baseline_ids_create(const Subset *samples, const char *categories, Error *error);
void baseline_ids_free(BaselineIds *ids);

// For one entry of the file. The sample is -1 for an image that the data's COCO file lists but the data set left out.
bool baseline_find_sample(const BaselineIds *ids, const json_t *entry, int *sample, Error *error);
bool baseline_find_class(BaselineIds *ids, const json_t *entry, int *class_index, Error *error); // -1 if it is unknown

// Once all entries have been seen: what to subtract from their classes, where ids only number the data's classes.
bool baseline_first_class(const BaselineIds *ids, int *first, Error *error);
