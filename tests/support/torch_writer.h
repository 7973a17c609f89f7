// Writes files laid out as torch.save does, from JSON, so that tests can build and spoil small checkpoints.
#pragma once
#include "nn/graph/tensor.h"

#include <jansson.h>
#include <stdbool.h>

// An instance of a class such as "models.common.Conv". Its other keys become its attributes.
json_t *torch_object(const char *class_name);

// A view of `storage`, a list of numbers. Takes over the three lists.
json_t *torch_view(Type type, json_t *storage, int offset, json_t *sides, json_t *strides);

void torch_save(const json_t *root, const char *path);

// Adds one uncompressed entry to a zip, which it creates if need be.
void zip_put(const char *path, const char *name, const void *bytes, size_t size);
