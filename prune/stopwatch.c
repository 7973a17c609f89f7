#include "prune/stopwatch.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/order.h"
#include "base/random.h"
#include "infer/detector.h"

#include <math.h>

enum { RUNS_A_TURN = 5, LEAST_TURNS = 3, MOST_TURNS = 40, MOST_DETECTIONS = 300 };
static const double SECONDS_A_MODEL = 0.4;

bool stopwatch_write_noise(Engine *engine, Error *error) {
    const Graph *graph = engine_graph(engine);
    size_t size = shape_count(graph->tensors[graph->input].shape);
    uint8_t *pixels = NEW(uint8_t, size);
    Random random = random_stream(0, 0);
    for (size_t i = 0; i < size; i++)
        pixels[i] = (uint8_t)random_bits(&random);
    bool ok = engine_write_pixels(engine, pixels, error);
    free(pixels);
    return ok;
}

Engine *stopwatch_open(Device *device, Type precision, const Model *model, Error *error) {
    EngineOptions options = {.purpose = PURPOSE_DETECT,
                             .batch = 1,
                             .height = model->size,
                             .width = model->size,
                             .precision = precision,
                             .detect = detector_defaults(model->size, precision).settings};
    // Otherwise what a cut does to the scores, before any fine-tuning, would be timed too.
    options.detect.confidence = 1;
    options.detect.most_detections = MOST_DETECTIONS;
    Engine *engine = engine_create(device, model, &options, error);
    if (engine && stopwatch_write_noise(engine, error))
        return engine;
    engine_free(engine);
    return NULL;
}

bool stopwatch_time(Engine *engine, double *milliseconds, Error *error) {
    Detection detections[MOST_DETECTIONS];
    int count;
    double start = clock_seconds();
    bool ok = engine_run(engine, error) && engine_read_detections(engine, detections, &count, error);
    *milliseconds = 1000 * (clock_seconds() - start);
    return ok;
}

double stopwatch_quantile(double *times, int count, double share) {
    qsort(times, count, sizeof *times, compare_doubles);
    double place = share * GREATER(count - 1, 0);
    return (times[(int)floor(place)] + times[(int)ceil(place)]) / 2;
}

bool stopwatch_compare(Device *device, Type precision, const Model *const *models, int count, double *milliseconds,
                       Error *error) {
    struct Runner {
        Engine *engine;
        double times[MOST_TURNS * RUNS_A_TURN];
    } *runners = NEW(struct Runner, count);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        runners[i].engine = stopwatch_open(device, precision, models[i], error);
        ok = runners[i].engine != NULL;
    }
    int runs = 0;
    double end = clock_seconds() + SECONDS_A_MODEL * count;
    for (int turn = 0; ok && turn < MOST_TURNS && (turn < LEAST_TURNS || clock_seconds() < end);
         turn++, runs += RUNS_A_TURN)
        for (int i = 0; ok && i < count * RUNS_A_TURN; i++)
            ok = stopwatch_time(runners[i / RUNS_A_TURN].engine,
                                &runners[i / RUNS_A_TURN].times[runs + i % RUNS_A_TURN], error);
    for (int i = 0; i < count; i++) {
        milliseconds[i] = stopwatch_quantile(runners[i].times, runs, 0.25);
        engine_free(runners[i].engine);
    }
    free(runners);
    return ok;
}
