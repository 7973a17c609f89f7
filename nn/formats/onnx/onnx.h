// A model as an ONNX file, with YOLOv5's input, output and metadata. docs/export.md describes them.
#pragma once
#include "nn/model.h"

enum { ONNX_OPSET = 12, ONNX_ANY_BATCH = -1 };

typedef struct {
    int batch, height, width;
    Type precision; // of the network: f32 or f16. The input, the decoding and the output are always f32.
} OnnxOptions;

// The rows of the output for each image.
int onnx_box_count(const Model *model, const OnnxOptions *options);

// Atomic; the same model gives the same bytes. A quantised model gives its float weights.
bool onnx_write(const Model *model, const OnnxOptions *options, const char *path, Error *error);
