// What torch.save writes: a zip of one pickle and the raw storages that its tensors view. Errors leave out the path.
#pragma once
#include "nn/formats/pickle.h"
#include "nn/graph/tensor.h"

typedef struct TorchFile TorchFile;

TorchFile *torch_open(const char *path, Error *error);
void torch_close(TorchFile *file);
const Pickled *torch_root(const TorchFile *file);

// A tensor of lower rank is given leading sides of 1.
typedef struct {
    int sides[4], strides[4], offset;
    Type type;
    const char *storage;
} TorchTensor;

// False unless `value` is a floating-point tensor or parameter of at most four dimensions.
bool torch_tensor(const Pickled *value, TorchTensor *tensor);

// Writes it densely, in the order of its sides. Fails on values that are not finite.
bool torch_read(TorchFile *file, const TorchTensor *tensor, float *values, Error *error);
