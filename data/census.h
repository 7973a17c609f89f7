// Counts a data set's images and boxes, by split and by class.
#pragma once
#include "data/split.h"

#include <stdio.h>

typedef struct {
    int images, boxes, difficult;
    int split_boxes[SPLIT_NONE + 1];
    float sides[3]; // the square root of a box's area, in pixels: the least, the median and the greatest
} ClassCensus;

typedef struct {
    int images[SPLIT_NONE + 1], backgrounds[SPLIT_NONE + 1], boxes[SPLIT_NONE + 1];
    ClassCensus *classes; // one for each of the data set's
} Census;

Census census_take(const Dataset *dataset);
void census_print(const Dataset *dataset, const Census *census, FILE *stream);
void census_free(Census *census);
