#include "jobs/bench.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "infer/detector.h"
#include "nn/ops/op.h"
#include "train/schedule.h"

#include <math.h>
#include <stdio.h>
#include <sys/resource.h>

enum { LABELS_PER_IMAGE = 16, WARM_UP_STEPS = 2, FEWEST_STEPS = 5, MOST_STEPS = 1000, AIMED_SECONDS = 3 };

typedef struct {
    Device *device;
    const BenchOptions *options;
    Engine *engine;
    size_t planned_bytes;
    Recipe recipe;
    Schedule schedule;
    Target *targets;
    Detection *detections;
    int *counts;
} Bench;

static Target random_target(Random *random, int size, int class_count, int image) {
    // Sides from a fiftieth to a half of the image, so that every level has matches.
    double side = size * exp(random_uniform(random, log(0.02), log(0.35))), stretch = random_uniform(random, 0.7, 1.4);
    double width = side * stretch, height = side / stretch;
    double left = random_uniform(random, 0, size - width), top = random_uniform(random, 0, size - height);
    Box box = {(float)left, (float)top, (float)(left + width), (float)(top + height)};
    return (Target){box, random_below(random, class_count), image};
}

static bool write_noise(const Bench *bench, Random *random, Error *error) {
    size_t size = (size_t)bench->options->batch * bench->options->size * bench->options->size * 3;
    uint8_t *pixels = NEW(uint8_t, size);
    for (size_t i = 0; i < size; i++)
        pixels[i] = (uint8_t)random_bits(random);
    bool ok = engine_write_pixels(bench->engine, pixels, error);
    free(pixels);
    return ok;
}

static bool prepare(Bench *bench, const Model *model, Error *error) {
    const BenchOptions *options = bench->options;
    bench->recipe = recipe_defaults();
    bench->recipe.epochs = MOST_STEPS;
    bench->schedule = schedule_start(&bench->recipe, MOST_STEPS);
    EngineOptions engine = {.purpose = options->train ? PURPOSE_TRAIN : PURPOSE_DETECT,
                            .batch = options->batch,
                            .height = options->size,
                            .width = options->size,
                            .precision = options->precision,
                            .long_running = true,
                            .detect = detector_defaults(options->size, options->precision).settings,
                            .loss = recipe_loss(&bench->recipe, &model->graph.heads, options->size),
                            .optimizer = bench->recipe.optimizer,
                            .most_targets = options->batch * LABELS_PER_IMAGE};
    if (!engine_measure(bench->device, model, &engine, &bench->planned_bytes, error))
        return false;
    bench->engine = engine_create(bench->device, model, &engine, error);
    if (!bench->engine)
        return false;
    Random random = random_stream(0, 0);
    bench->targets = NEW(Target, engine.most_targets);
    for (int i = 0; i < engine.most_targets; i++)
        bench->targets[i] = random_target(&random, options->size, model->graph.heads.class_count, i / LABELS_PER_IMAGE);
    bench->detections = NEW(Detection, (size_t)options->batch * engine.detect.most_detections);
    bench->counts = NEW(int, options->batch);
    return write_noise(bench, &random, error);
}

// `call_seconds` is NULL unless each call is to be timed.
static bool step(Bench *bench, double *call_seconds, Error *error) {
    Engine *engine = bench->engine;
    if (bench->options->train) {
        StepSettings settings = schedule_next(&bench->schedule);
        settings.restart = settings.apply = true;
        if (!engine_set_step(engine, &settings, error) ||
            !engine_set_targets(engine, bench->targets, bench->options->batch * LABELS_PER_IMAGE, error))
            return false;
    }
    return (call_seconds ? engine_profile(engine, call_seconds, error) : engine_run(engine, error)) &&
           (bench->options->train || engine_read_detections(engine, bench->detections, bench->counts, error)) &&
           bench->device->wait(bench->device, error);
}

static int compare_seconds(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts the values.
static double median_of(double *values, int count) {
    qsort(values, count, sizeof *values, compare_seconds);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool time_steps(Bench *bench, double *seconds, int count, Error *error) {
    for (int i = 0; i < count; i++) {
        double start = clock_seconds();
        if (!step(bench, NULL, error))
            return false;
        seconds[i] = clock_seconds() - start;
    }
    return true;
}

// A skipped step leaves out the optimiser, and so would flatter the result. Loss scaling skips a few by design.
static bool check_steps(const Bench *bench, Error *error) {
    Totals totals = {0};
    if (bench->options->train && !engine_read_totals(bench->engine, &totals, error))
        return false;
    if (totals.skipped_steps && !totals.scale_patience)
        log_warning("%d steps left out the optimiser, because their gradient was not finite", totals.skipped_steps);
    return true;
}

static bool measure(Bench *bench, BenchResult *result, Error *error) {
    double warm_up[WARM_UP_STEPS];
    if (!time_steps(bench, warm_up, WARM_UP_STEPS, error))
        return false;
    double fitting = fmax(FEWEST_STEPS, fmin(MOST_STEPS, AIMED_SECONDS / warm_up[WARM_UP_STEPS - 1]));
    result->steps = bench->options->steps ? bench->options->steps : (int)fitting;
    double *seconds = NEW(double, result->steps);
    bool ok = time_steps(bench, seconds, result->steps, error);
    result->median = median_of(seconds, result->steps);
    result->fastest = seconds[0];
    result->slowest = seconds[result->steps - 1];
    result->images_per_second = bench->options->batch / result->median;
    free(seconds);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    result->peak_memory_mb = (double)usage.ru_maxrss / 1024;
    result->planned_memory_mb = (double)bench->planned_bytes / (1 << 20);
    return ok && check_steps(bench, error);
}

static Timing timing_of(const Graph *graph, const Node *node, double seconds) {
    Timing timing = {.kind = node->kind, .calls = 1, .seconds = seconds, .cost = node_cost(graph, node)};
    snprintf(timing.name, sizeof timing.name, "%s", node->name);
    Shape shape = INPUT(graph, node, 0)->shape;
    if (node->kind == OP_CONV || node->kind == OP_CONV_INPUT_GRADIENT || node->kind == OP_CONV_WEIGHT_GRADIENT) {
        Shape weight = PARAMETER(graph, node, CONV_WEIGHT)->shape;
        shape = node->kind == OP_CONV ? OUTPUT(graph, node, 0)->shape : shape;
        snprintf(timing.shape, sizeof timing.shape, "%dx%dx%d from %d, %dx%d/%d", shape.height, shape.width,
                 weight.batch, weight.channels, weight.height, weight.width, node->attributes.stride);
    } else if (node->kind != OP_OPTIMIZE) {
        snprintf(timing.shape, sizeof timing.shape, "%dx%dx%d", shape.height, shape.width, shape.channels);
    }
    return timing;
}

static int slowest_first(const void *a, const void *b) {
    return compare_seconds(&((const Timing *)b)->seconds, &((const Timing *)a)->seconds);
}

static void sum_by_kind(BenchResult *result) {
    for (int kind = 0; kind < OP_KIND_COUNT; kind++) {
        Timing sum = {.kind = (OpKind)kind};
        for (const Timing *call = result->calls; call < result->calls + result->call_count; call++)
            if (call->kind == sum.kind) {
                sum.calls++;
                sum.seconds += call->seconds;
                sum.cost.flops += call->cost.flops;
                sum.cost.bytes += call->cost.bytes;
            }
        if (sum.calls)
            APPEND(result->kinds, result->kind_count, sum);
    }
    if (result->kinds)
        qsort(result->kinds, result->kind_count, sizeof *result->kinds, slowest_first);
}

// Runs of their own, since timing each call may slow the whole. Each call gets its median.
static bool profile(Bench *bench, BenchResult *result, Error *error) {
    const Graph *graph = engine_graph(bench->engine);
    size_t nodes = graph->node_count, steps = LESSER(result->steps, MOST_STEPS);
    double *seconds = NEW(double, steps *nodes), *own = NEW(double, steps);
    bool ok = true;
    for (size_t i = 0; ok && i < steps; i++)
        ok = step(bench, seconds + i * nodes, error);
    for (size_t node = 0; node < nodes; node++) {
        for (size_t i = 0; i < steps; i++)
            own[i] = seconds[i * nodes + node];
        APPEND(result->calls, result->call_count, timing_of(graph, &graph->nodes[node], median_of(own, (int)steps)));
    }
    sum_by_kind(result);
    free(seconds);
    free(own);
    return ok;
}

bool bench_run(Device *device, const Model *model, const BenchOptions *options, BenchResult *result, Error *error) {
    Bench bench = {.device = device, .options = options};
    *result = (BenchResult){0};
    bool ok = model_check_size(model, options->size, error) && prepare(&bench, model, error) &&
              measure(&bench, result, error) && (!options->profile || profile(&bench, result, error));
    engine_free(bench.engine);
    free(bench.targets);
    free(bench.detections);
    free(bench.counts);
    return ok;
}

void bench_free(BenchResult *result) {
    free(result->calls);
    free(result->kinds);
}
