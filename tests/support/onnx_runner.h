// Reads an exported file back and runs it, plainly and in double precision, as ONNX's opset 12 defines the operators.
#pragma once
#include <onnx.pb-c.h>

enum { MOST_RANK = 5 };

typedef struct {
    int element, rank, sides[MOST_RANK];
    size_t count;
    double *items;
} Array;

Array array_create(int element, int rank, const int *sides); // zeros; the caller frees the items

Exported__File *onnx_read(const char *path); // freed by exported__file__free_unpacked

// Fails the test if a name is used before it is made or made twice, or if types or shapes do not fit.
Array onnx_run(const Exported__File *file, const Array *images);

// Fills `outputs`, one for each of the node's.
void onnx_apply(const Exported__Node *node, const Array *const *inputs, Array *outputs);
