#include "infer/engine_pool.h"

#include "base/memory.h"

enum { MEMORY_SHARE = 8 }; // the pool takes about an eighth of what is free

void engine_pool_clear(EnginePool *pool) {
    while (pool->count)
        engine_free(pool->engines[--pool->count].engine);
    free(pool->compositions.bytes);
    pool->compositions = (Reusable){0};
}

void engine_pool_load(EnginePool *pool, const float *values) {
    pool->values = values;
    for (int i = 0; i < pool->count; i++)
        pool->engines[i].stale = true;
}

// Measured at a square input, which is the largest. A pool that only meets one shape never pays for this.
static bool choose_capacity(EnginePool *pool, int batch, Error *error) {
    EngineOptions options = pool->options;
    options.batch = GREATER(batch, pool->engines[0].batch);
    options.height = options.width = GREATER(pool->engines[0].height, pool->engines[0].width);
    size_t bytes;
    if (!engine_measure(pool->device, pool->model, &options, &bytes, error))
        return false;
    size_t more = pool->device->free_bytes(pool->device) / MEMORY_SHARE / bytes;
    pool->capacity = (int)LESSER(1 + more, MOST_POOLED_ENGINES);
    return true;
}

// Not the least recently used: evaluation visits the shapes in a cycle, which would then rebuild every engine.
static void drop_least_used(EnginePool *pool) {
    PooledEngine *least = pool->engines;
    for (int i = 1; i < pool->count; i++)
        if (pool->engines[i].uses <= least->uses)
            least = &pool->engines[i];
    engine_free(least->engine);
    *least = pool->engines[--pool->count];
}

static PooledEngine *find_or_build(EnginePool *pool, int batch, int height, int width, Error *error) {
    for (PooledEngine *kept = pool->engines; kept < pool->engines + pool->count; kept++)
        if (kept->batch == batch && kept->height == height && kept->width == width)
            return kept;
    if (pool->count && !pool->capacity && !choose_capacity(pool, batch, error))
        return NULL;
    if (pool->count && pool->count == pool->capacity)
        drop_least_used(pool);
    EngineOptions options = pool->options;
    options.batch = batch;
    options.height = height;
    options.width = width;
    Engine *engine = engine_create(pool->device, pool->model, &options, error);
    if (!engine)
        return NULL;
    bool stale = pool->values && pool->values != pool->model->values;
    pool->engines[pool->count] = (PooledEngine){engine, batch, height, width, .stale = stale};
    return &pool->engines[pool->count++];
}

static bool start_loss(Engine *engine, const Photo *photos, int count, Error *error) {
    Targets all = {0};
    for (int image = 0; image < count; image++)
        for (int i = 0; i < photos[image].targets.count; i++) {
            APPEND(all.items, all.count, photos[image].targets.items[i]);
            all.items[all.count - 1].image = image;
        }
    bool ok =
        engine_set_targets(engine, all.items, all.count, error) && engine_write_totals(engine, &(Totals){0}, error);
    free(all.items);
    return ok;
}

Engine *engine_pool_run(EnginePool *pool, const Photo *photos, int count, int batch, Error *error) {
    PooledEngine *kept =
        find_or_build(pool, batch, photos->letterbox.input_height, photos->letterbox.input_width, error);
    if (!kept || (kept->stale && !engine_load(kept->engine, STORE_VALUES, pool->values, error)))
        return NULL;
    kept->stale = false;
    kept->uses++;
    Composition *compositions = reusable_fit(&pool->compositions, batch * sizeof *compositions);
    for (int i = 0; i < count; i++) {
        const Letterbox *letterbox = &photos[i].letterbox;
        compositions[i] = composition_of_image(photos[i].scaled, photos[i].key, letterbox->left, letterbox->top);
    }
    for (int i = count; i < batch; i++)
        compositions[i] = (Composition){.hsv_gain = {1, 1, 1}};
    bool ok = (!pool->options.most_targets || start_loss(kept->engine, photos, count, error)) &&
              engine_compose(kept->engine, compositions, error) && engine_run(kept->engine, error);
    return ok ? kept->engine : NULL;
}
