// Collects what an engine gives, in forms that do not depend on its layout.
#include "base/memory.h"
#include "jobs/selftest/network.h"

#include <math.h>

typedef struct {
    Engine *engine;
    const Model *model;
    const EngineOptions *options;
    Readings *readings;
} Run;

static float *add_result(const Run *run, const char *name, size_t count) {
    float *values = NEW(float, count);
    APPEND(run->readings->results, run->readings->count, (Result){name, values, count});
    return values;
}

static bool run_batch(const Run *run, int step, Error *error) {
    return selftest_feed(run->engine, run->model, run->options, step, error) && engine_run(run->engine, error);
}

static bool add_heads(const Run *run, Error *error) {
    for (int level = 0; level < run->model->graph.heads.level_count; level++) {
        float *values = add_result(run, "a head", shape_count(engine_head_shape(run->engine, level)));
        if (!engine_read_head(run->engine, level, values, error))
            return false;
    }
    return true;
}

// Boxes with nearly equal scores may swap places, so they are summed, with weights that fade towards the last.
static bool add_detections(const Run *run, Error *error) {
    int batch = run->options->batch, most = run->options->detect.most_detections, *counts = NEW(int, batch);
    Detection *detections = NEW(Detection, batch * most);
    float *scores = add_result(run, "the list of scores", batch * most),
          *sums = add_result(run, "the mean box", batch * 4);
    bool read = engine_read_detections(run->engine, detections, counts, error);
    for (int image = 0; read && image < batch; image++)
        for (int i = 0; i < counts[image]; i++) {
            Detection found = detections[image * most + i];
            float sides[] = {found.box.left, found.box.top, found.box.right, found.box.bottom};
            scores[image * most + i] = found.score;
            for (int side = 0; side < 4; side++)
                sums[image * 4 + side] += sides[side] * (1 - (float)i / (float)most);
        }
    free(detections);
    free(counts);
    return read;
}

// Stores that start as the model's values are given as changes, which are far smaller than the values.
static bool add_store(const Run *run, const char *name, Store store, Error *error) {
    size_t count = run->model->graph.value_count;
    float *values = add_result(run, name, count);
    if (!engine_save(run->engine, store, values, error))
        return false;
    for (size_t i = 0; (store == STORE_VALUES || store == STORE_AVERAGE) && i < count; i++)
        values[i] -= run->model->values[i];
    return true;
}

static bool add_gradient(const Run *run, const char *name, Error *error) {
    Totals totals;
    size_t count = run->model->graph.value_count;
    float *values = add_result(run, name, count);
    if (!engine_save(run->engine, STORE_GRADIENTS, values, error) || !engine_read_totals(run->engine, &totals, error))
        return false;
    for (size_t i = 0; i < count; i++)
        values[i] /= totals.loss_scale;
    return true;
}

static bool add_totals(const Run *run, Error *error) {
    Totals totals;
    if (!engine_read_totals(run->engine, &totals, error))
        return false;
    static const char *const terms[] = {"the box loss", "the object loss", "the class loss"};
    for (int i = 0; i < COUNT_OF(terms); i++)
        *add_result(run, terms[i], 1) = (float)totals.losses[i];
    *add_result(run, "the gradient's norm", 1) = totals.gradient_norm;
    *add_result(run, "the count of batches", 1) = (float)totals.batches;
    return true;
}

static bool add_training(const Run *run, Error *error) {
    float rate = run->options->optimizer == OPTIMIZER_SGD ? 0.02f : 0.002f;
    StepSettings step = {.optimizer = run->options->optimizer,
                         .rates = {rate, 2 * rate, 3 * rate},
                         .momentum = 0.9f,
                         .second_momentum = 0.99f,
                         .corrections = {0.1f, 0.01f},
                         .decay = 0.005f,
                         .clip = 10,
                         .average_decay = 0.5f};
    for (int batch = 0; batch < 3; batch++) {
        step.restart = batch != 1;
        step.apply = batch != 0;
        if (!engine_set_step(run->engine, &step, error) || !run_batch(run, batch, error))
            return false;
        if (batch == 0 && !add_gradient(run, "the first gradient", error))
            return false;
    }
    return add_totals(run, error) && add_gradient(run, "the last gradient", error) &&
           add_store(run, "the change of the values", STORE_VALUES, error) &&
           add_store(run, "the change of the average", STORE_AVERAGE, error) &&
           add_store(run, "the velocity", STORE_VELOCITY, error);
}

// Sums over channels, so that extra ones make no difference.
static bool add_watched(const Run *run, int index, Error *error) {
    Shape shape = engine_watched_shape(run->engine, index);
    size_t count = shape_count(shape);
    float *values = NEW(float, count), *gradients = NEW(float, count);
    float *products = add_result(run, "a watched layer times its gradient", shape_rows(shape));
    float *squares = add_result(run, "the square of a watched layer's gradient", shape_rows(shape));
    bool read = engine_read_watched(run->engine, index, values, gradients, error);
    for (size_t i = 0; i < count; i++) {
        products[i / shape.channels] += values[i] * gradients[i];
        squares[i / shape.channels] += gradients[i] * gradients[i];
    }
    free(values);
    free(gradients);
    return read;
}

// The first of two explanations of one run must leave the second what it needs.
static bool add_explanation(const Run *run, Error *error) {
    float *gradients[MOST_LEVELS] = {0};
    selftest_head_gradients(run->engine, run->model->graph.heads.level_count, gradients);
    const float *only_first[MOST_LEVELS] = {gradients[0]};
    bool explained = engine_explain(run->engine, only_first, error) &&
                     engine_explain(run->engine, (const float *const *)gradients, error);
    for (int i = 0; explained && i < run->options->watched_count; i++)
        explained = add_watched(run, i, error);
    for (int level = 0; level < MOST_LEVELS; level++)
        free(gradients[level]);
    return explained && add_heads(run, error);
}

// A second run shows whether the first has spoilt anything that it needs.
static bool collect(const Run *run, Error *error) {
    if (run->options->purpose == PURPOSE_TRAIN)
        return add_training(run, error);
    if (!run_batch(run, 0, error) || !run_batch(run, 1, error))
        return false;
    switch (run->options->purpose) {
    case PURPOSE_DETECT:
        return add_detections(run, error);
    case PURPOSE_CALIBRATE:
        return add_store(run, "the change of the statistics", STORE_VALUES, error);
    case PURPOSE_EXPLAIN:
        return add_explanation(run, error);
    default:
        return add_heads(run, error);
    }
}

bool readings_take(Device *device, const Model *model, const EngineOptions *options, Readings *readings, Error *error) {
    *readings = (Readings){0};
    Run run = {engine_create(device, model, options, error), model, options, readings};
    if (!run.engine)
        return false;
    bool collected = collect(&run, error);
    engine_free(run.engine);
    return collected;
}

void readings_free(Readings *readings) {
    for (int i = 0; i < readings->count; i++)
        free(readings->results[i].values);
    free(readings->results);
    *readings = (Readings){0};
}

bool readings_agree(const Readings *actual, const Readings *expected, double tolerance, Error *error) {
    for (int index = 0; index < expected->count; index++) {
        const Result *result = &expected->results[index];
        if (index >= actual->count || actual->results[index].count != result->count)
            return FAIL(error, "%s has another size", result->name);
        double distance = 0, length = 0;
        for (size_t i = 0; i < result->count; i++) {
            distance += pow((double)actual->results[index].values[i] - result->values[i], 2);
            length += pow(result->values[i], 2);
        }
        if (!(sqrt(distance) <= tolerance * sqrt(length)))
            return FAIL(error, "%s is off by %.2g of its length, more than %.2g", result->name, sqrt(distance / length),
                        tolerance);
    }
    return true;
}
