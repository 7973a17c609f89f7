// Corrects a pruned model's BN statistics by what the cut does to those of augmented batches.
#include "prune/prune.h"

#include "base/memory.h"
#include "prune/batches.h"
#include "prune/channels.h"

#include <math.h>
#include <string.h>

enum { MOST_BATCH = 16, MODELS = 2 };

// Takes batch number `count`'s statistics into the running means of them.
static void average_in(const Graph *graph, const float *values, int count, float *means) {
    for (int i = 0; i < graph->parameter_count; i++) {
        const Parameter *parameter = &graph->parameters[i];
        if (parameter_is_statistic(parameter))
            for (size_t j = parameter->offset; j < parameter->offset + shape_count(parameter->shape); j++)
                means[j] = count ? means[j] + (values[j] - means[j]) / (float)(count + 1) : values[j];
    }
}

// The model before the cut and after it. They take each batch in turn, so that its images are decoded once.
typedef struct {
    Model *models[MODELS];
    Engine *engines[MODELS];
    float *values;
} Estimate;

static bool run_batch(void *context, const Batch *batch, int number, Error *error) {
    Estimate *estimate = context;
    for (int i = 0; i < MODELS; i++) {
        Engine *engine = estimate->engines[i];
        if (!engine_compose(engine, batch->compositions, error) || !engine_run(engine, error) ||
            !engine_save(engine, STORE_VALUES, estimate->values, error))
            return false;
        average_in(&estimate->models[i]->graph, estimate->values, number, estimate->models[i]->values);
    }
    return true;
}

// Halves the batch until the engines take at most half of the free memory; images and scratch need the rest.
static bool fit_batch(Device *device, const Estimate *estimate, EngineOptions *options, Error *error) {
    for (options->batch = MOST_BATCH; options->batch > 1; options->batch /= 2) {
        size_t bytes;
        if (!engine_measure(device, estimate->models[0], options, &bytes, error))
            return false;
        if (bytes * MODELS <= device->free_bytes(device) / 2)
            break;
    }
    return true;
}

// Replaces both models' statistics.
static bool recalibrate(Device *device, Type precision, Estimate *estimate, const Subset *samples, uint64_t seed,
                        Error *error) {
    if (!samples->count)
        return FAIL(error, "%s: there are no training images to estimate statistics on", samples->dataset->root);
    int size = estimate->models[0]->size;
    EngineOptions options = {.purpose = PURPOSE_CALIBRATE, .height = size, .width = size, .precision = precision};
    bool ok = fit_batch(device, estimate, &options, error);
    for (int i = 0; ok && i < MODELS; i++) {
        estimate->engines[i] = engine_create(device, estimate->models[i], &options, error);
        ok = estimate->engines[i] != NULL;
    }
    Loader *loader = batches_open(samples, estimate->models[0], options.batch, seed, NULL);
    estimate->values = NEW(float, estimate->models[0]->graph.value_count);
    ok = ok && batches_visit(loader, MEASURED_IMAGES / options.batch, "re-estimating batch norm statistics", run_batch,
                             estimate, error);
    free(estimate->values);
    loader_free(loader);
    for (int i = 0; i < MODELS; i++)
        engine_free(estimate->engines[i]);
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

// A removed channel's constant depends on its variance, and must be the one that the real cut has folded.
static void restore_removed_variances(Model *measured, const Model *model, const bool *selected) {
    const Graph *graph = &model->graph;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int gamma = node_offset(graph, node, ROLE_GAMMA), variance = node_offset(graph, node, ROLE_VARIANCE);
        for (int i = 0; gamma != NONE && i < tensor_width(graph, node->outputs[0]); i++)
            if (selected[gamma + i])
                measured->values[variance + i] = model->values[variance + i];
    }
}

Model *prune_cut_calibrated(Device *device, Type precision, const Model *model, const bool *selected,
                            const Subset *samples, uint64_t seed, Error *error) {
    Model *pruned = prune_cut(model, selected, error);
    if (!pruned || !memchr(selected, true, model->graph.value_count))
        return pruned;
    Model *measured = model_copy(model), *after = model_copy(pruned), *before = NULL;
    if (recalibrate(device, precision, &(Estimate){.models = {measured, after}}, samples, seed, error)) {
        restore_removed_variances(measured, model, selected);
        before = prune_cut_trial(measured, selected, error); // only to lay its statistics out as the pruned model's are
    }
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
