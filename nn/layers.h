#pragma once
#include "nn/model.h"

// One section of the cfg, or one level of [yolo].
typedef struct {
    char name[NAME_SIZE], kind[NAME_SIZE];
    Shape shape; // of its output
    size_t parameters;
    double gflops;
} Layer;

// For one image of model_input_shape. The parameters and GFLOPs add up to model_summary's. The caller frees the list.
Layer *model_layers(const Model *model, int size, int *count, Error *error);
