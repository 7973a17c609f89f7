// What onnx.c is made of.
#pragma once
#include "nn/model.h"
#include "nn/ops/exporter.h"

// Moves each BN into the convolutions that feed it, also through concats, and leaves a linear activation in its place.
// Convolutions gain biases, so the model no longer matches its cfg.
void absorb_batchnorms(Model *model);

// Decodes the heads, which have been written, into [batch, boxes, fields].
void write_boxes(Exporter *exporter);

// The input or the output: float32, with a first side of -1 for any batch.
typedef struct {
    const char *name;
    Numbers shape;
} Port;

typedef struct {
    const char *key, *value;
} Note;

// An exporter that gathers protobuf messages. The caller fills in its plain fields.
Exporter *onnx_writer_create(void);
void onnx_writer_free(Exporter *exporter);

// The last operator's result is the output. Fails if a constant did not fit its type.
bool onnx_writer_save(Exporter *exporter, Port input, Port output, const Note *notes, int note_count, const char *path,
                      Error *error);
