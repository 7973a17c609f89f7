// Engines that differ only in their input's shape. Those used most are kept, within a share of the device's memory.
#pragma once
#include "base/memory.h"
#include "infer/photo.h"
#include "nn/engine.h"

enum { MOST_POOLED_ENGINES = 16 };

typedef struct {
    Engine *engine;
    int batch, height, width;
    size_t uses;
    bool stale; // has not been given the pool's values
} PooledEngine;

// Starts with the first three members set, perhaps the capacity, and the rest zero.
typedef struct {
    Device *device;
    const Model *model;
    EngineOptions options; // without the shape
    const float *values;
    PooledEngine engines[MOST_POOLED_ENGINES];
    int count;
    int capacity; // 0 until it is worked out from the free memory
    Reusable compositions;
} EnginePool;

void engine_pool_clear(EnginePool *pool);

// Borrows the values until the next call. Each engine loads them when it is next used.
void engine_pool_load(EnginePool *pool, const float *values);

// Starts a run on `count` photos of one input shape, in a batch of `batch`. The engine lasts until the next run.
Engine *engine_pool_run(EnginePool *pool, const Photo *photos, int count, int batch, Error *error);
