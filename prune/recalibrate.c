// Re-estimates BN statistics, as the mean of those of augmented batches.
#include "prune/prune.h"

#include "base/log.h"
#include "base/memory.h"
#include "data/loader.h"
#include "prune/channels.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { BATCH = 16, BATCHES = 16, CACHE_BYTES = 512 << 20 };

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

// `before` and `after` were measured on the same images, without and with the cut. Each channel's normalised output
// gets back the mean and the spread that it had there, so whatever sets those images apart from the ones that the
// model was trained on cancels out.
static void correct_statistics(Model *pruned, const float *before, const float *after) {
    const Graph *graph = &pruned->graph;
    float *values = pruned->values;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int mean = node_offset(graph, node, ROLE_MEAN), variance = node_offset(graph, node, ROLE_VARIANCE);
        float epsilon = node->attributes.epsilon;
        for (int i = 0; mean != NONE && i < tensor_width(graph, node->outputs[0]); i++) {
            float growth = (after[variance + i] + epsilon) / (before[variance + i] + epsilon);
            values[mean + i] = after[mean + i] + (values[mean + i] - before[mean + i]) * sqrtf(growth);
            values[variance + i] = fmaxf((values[variance + i] + epsilon) * growth - epsilon, 0);
        }
    }
}

Model *prune_cut_calibrated(Device *device, Type precision, const Model *model, const bool *selected,
                            const Subset *samples, uint64_t seed, Error *error) {
    Model *pruned = prune_cut(model, selected, error);
    if (!pruned || !memchr(selected, true, model->graph.value_count))
        return pruned;
    Model *measured = model_copy(model), *after = model_copy(pruned), *before = NULL;
    if (prune_recalibrate(device, precision, measured, samples, seed, error) &&
        prune_recalibrate(device, precision, after, samples, seed, error))
        before = prune_cut_trial(measured, selected, error); // only to lay its statistics out as the pruned model's are
    if (before) {
        correct_statistics(pruned, before->values, after->values);
    } else {
        model_free(pruned);
        pruned = NULL;
    }
    model_free(measured);
    model_free(after);
    model_free(before);
    return pruned;
}
