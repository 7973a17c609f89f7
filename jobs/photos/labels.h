// Labelled boxes for photos that are given by their paths.
#pragma once
#include "data/dataset.h"
#include "data/table.h"

// Starts as zero, and may stay so.
typedef struct {
    Dataset *dataset;
    Table places; // of the samples, by their resolved paths
} PhotoLabels;

void photo_labels_open(PhotoLabels *labels, Dataset *dataset); // takes it over
void photo_labels_close(PhotoLabels *labels);

const Sample *photo_labels_find(const PhotoLabels *labels, const char *path); // NULL if the data lacks it

// The sample's boxes of those of a model's classes that `wanted` marks. The caller frees them.
Box *photo_labels_boxes(const PhotoLabels *labels, const Sample *sample, char *const *class_names, const bool *wanted,
                        int class_count, int *count);
