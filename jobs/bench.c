#include "jobs/bench.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "infer/detector.h"
#include "nn/ops/op.h"
#include "prune/stopwatch.h"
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
                            .most_targets = options->train ? options->batch * LABELS_PER_IMAGE : 0};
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
    return stopwatch_write_noise(bench->engine, error);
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
    result->median = stopwatch_quantile(seconds, result->steps, 0.5);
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

static bool is_convolution(const Node *node) {
    return node->kind == OP_CONV || node->kind == OP_CONV_INPUT_GRADIENT || node->kind == OP_CONV_WEIGHT_GRADIENT;
}

// Only dense convolutions multiply in their input's own type, and only where the device has instructions for it.
static double arithmetic_peak(const Graph *graph, const Node *node, const Peaks *peaks) {
    Type type = is_convolution(node) ? INPUT(graph, node, 0)->type : TYPE_F32;
    return fmax(peaks->f32, type == TYPE_U8 ? peaks->int8 : type == TYPE_BF16 ? peaks->bf16 : 0);
}

static Timing timing_of(const Graph *graph, const Node *node, double seconds, const Peaks *peaks) {
    Timing timing = {.kind = node->kind, .calls = 1, .seconds = seconds, .cost = node_cost(graph, node)};
    snprintf(timing.name, sizeof timing.name, "%s", node->name);
    if (peaks->bytes > 0) {
        timing.arithmetic_seconds = timing.cost.flops / arithmetic_peak(graph, node, peaks);
        timing.floor_seconds = fmax(timing.arithmetic_seconds, timing.cost.bytes / peaks->bytes);
    }
    Shape shape = INPUT(graph, node, 0)->shape;
    if (is_convolution(node)) {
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
    double first = ((const Timing *)a)->seconds, second = ((const Timing *)b)->seconds;
    return (first < second) - (first > second);
}

static void add_timing(Timing *sum, const Timing *part) {
    sum->calls += part->calls;
    sum->seconds += part->seconds;
    sum->arithmetic_seconds += part->arithmetic_seconds;
    sum->floor_seconds += part->floor_seconds;
    sum->cost.flops += part->cost.flops;
    sum->cost.bytes += part->cost.bytes;
}

static void sum_by_kind(BenchResult *result) {
    for (int kind = 0; kind < OP_KIND_COUNT; kind++) {
        Timing sum = {.kind = (OpKind)kind};
        for (const Timing *call = result->calls; call < result->calls + result->call_count; call++)
            if (call->kind == sum.kind)
                add_timing(&sum, call);
        add_timing(&result->total, &sum);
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
    ok = ok && (!bench->device->measure_peaks || bench->device->measure_peaks(bench->device, &result->peaks, error));
    for (size_t node = 0; node < nodes; node++) {
        for (size_t i = 0; i < steps; i++)
            own[i] = seconds[i * nodes + node];
        double median = stopwatch_quantile(own, (int)steps, 0.5);
        APPEND(result->calls, result->call_count, timing_of(graph, &graph->nodes[node], median, &result->peaks));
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
