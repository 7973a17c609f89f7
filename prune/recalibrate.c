// Re-estimates BN statistics as training would have left them: the mean of those of augmented batches.
#include "prune/prune.h"

#include "base/log.h"
#include "base/memory.h"
#include "data/loader.h"

#include <omp.h>

enum { BATCH = 16, BATCHES = 32, CACHE_BYTES = 512 << 20 };

// Takes batch number `count`'s statistics into the running means of them.
static void average_in(const Graph *graph, const float *values, int count, float *means) {
    for (int i = 0; i < graph->parameter_count; i++) {
        const Parameter *parameter = &graph->parameters[i];
        if (parameter->role == ROLE_MEAN || parameter->role == ROLE_VARIANCE)
            for (size_t j = parameter->offset; j < parameter->offset + shape_count(parameter->shape); j++)
                means[j] = count ? means[j] + (values[j] - means[j]) / (float)(count + 1) : values[j];
    }
}

static bool run_batch(Engine *engine, Loader *loader, int number, float *values, Error *error) {
    Batch batch;
    int per_epoch = loader_batch_count(loader);
    return loader_batch(loader, &DEFAULT_AUGMENTATION, number / per_epoch, number % per_epoch, &batch, error) &&
           engine_compose(engine, batch.compositions, error) && engine_run(engine, error) &&
           engine_save(engine, STORE_VALUES, values, error);
}

bool prune_recalibrate(Device *device, Type precision, Model *model, const Subset *samples, uint64_t seed,
                       Error *error) {
    if (!samples->count)
        return FAIL(error, "%s: there are no training images to estimate statistics on", samples->dataset->root);
    EngineOptions options = {.purpose = PURPOSE_CALIBRATE,
                             .batch = BATCH,
                             .height = model->size,
                             .width = model->size,
                             .precision = precision};
    Engine *engine = engine_create(device, model, &options, error);
    if (!engine)
        return false;
    LoaderOptions loading = {.size = model->size,
                             .batch = BATCH,
                             .seed = seed,
                             .threads = omp_get_max_threads(),
                             .cache_bytes = CACHE_BYTES};
    Loader *loader = loader_create(samples, &loading);
    float *values = NEW(float, model->graph.value_count);
    bool ok = true;
    for (int number = 0; ok && number < BATCHES; number++) {
        log_progress((double)number / BATCHES, "re-estimating batch norm statistics");
        ok = run_batch(engine, loader, number, values, error);
        if (ok)
            average_in(&model->graph, values, number, model->values);
    }
    log_progress_end();
    free(values);
    loader_free(loader);
    engine_free(engine);
    return ok;
}
