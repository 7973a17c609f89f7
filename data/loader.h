// Plans augmented training batches over a bounded cache that threads fill ahead of use.
#pragma once
#include "base/team.h"
#include "data/augment.h"

#include <stddef.h>

typedef struct {
    int size, batch;
    uint64_t seed;
    int threads;                       // that decode ahead; with none, the caller decodes
    size_t cache_bytes;                // exceeded only by what the batch in use needs
    const int *class_map;              // from the data's classes to the model's (-1 drops the label); NULL keeps them
    int stretch_width, stretch_height; // the proportions that every image is given, or 0 to keep its own
} LoaderOptions;

// Valid until the loader's next call.
typedef struct {
    const Composition *compositions; // `batch` of them, or its share; each `size` x `size`
    const Target *targets;           // ordered by image
    int target_count;
} Batch;

typedef struct Loader Loader;

// Copies the subset and the class map. The data set must outlive the loader.
Loader *loader_create(const Subset *samples, const LoaderOptions *options);
void loader_free(Loader *loader);

// Before the first batch: leaves all but these images of each batch to other processes. Targets count from the first.
void loader_take_share(Loader *loader, Share share);

// Batches in an epoch. Every batch is full: the last is topped up with other samples.
int loader_batch_count(const Loader *loader);

// The most targets that one whole batch can hold under this augmentation.
int loader_most_targets(const Loader *loader, const Augmentation *augmentation);

// The result depends only on the seed and these arguments. Asking in order lets the threads decode ahead.
bool loader_batch(Loader *loader, const Augmentation *augmentation, int epoch, int index, Batch *batch, Error *error);
