#include "jobs/bench.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/compute.h"
#include "cli/models.h"
#include "nn/ops/op.h"
#include "train/recipe.h"

#include <string.h>

static double billions_a_second(double amount, const Timing *timing) {
    return timing->seconds > 0 ? 1e-9 * amount / timing->seconds : 0;
}

static json_t *timings_json(const Timing *timings, int count, bool floors) {
    json_t *list = json_array();
    for (const Timing *timing = timings; timing < timings + count; timing++)
        json_array_append_new(list, json_pack("{ss so ss si sf sf sf so*}", "kind", op_of(timing->kind)->name, "name",
                                              json_text(timing->name), "shape", timing->shape, "calls", timing->calls,
                                              "ms", 1e3 * timing->seconds, "gflops_per_second",
                                              billions_a_second(timing->cost.flops, timing), "gb_per_second",
                                              billions_a_second(timing->cost.bytes, timing), "floor_ms",
                                              floors ? json_real(1e3 * timing->floor_seconds) : NULL));
    return list;
}

static bool has_floors(const BenchResult *result) {
    return result->peaks.bytes > 0;
}

static json_t *floors_json(const BenchResult *result) {
    const Peaks *peaks = &result->peaks;
    return json_pack("{sf sf s{sf sf sf sf}}", "floor_ms", 1e3 * result->total.floor_seconds, "arithmetic_ms",
                     1e3 * result->total.arithmetic_seconds, "peaks", "f32", 1e-9 * peaks->f32, "bf16",
                     1e-9 * peaks->bf16, "int8", 1e-9 * peaks->int8, "gb_per_second", 1e-9 * peaks->bytes);
}

static void print_as_json(const Device *device, const char *precision, const BenchOptions *options,
                          const BenchResult *result) {
    json_t *json = json_pack("{sf sf sf sf sf ss si si si ss ss}", "images_per_second", result->images_per_second,
                             "median_ms", 1e3 * result->median, "fastest_ms", 1e3 * result->fastest, "slowest_ms",
                             1e3 * result->slowest, "peak_memory_mb", result->peak_memory_mb, "mode",
                             options->train ? "train" : "infer", "size", options->size, "batch", options->batch,
                             "steps", result->steps, "precision", precision, "device", device->name);
    json_object_set_new(json, "planned_memory_mb", json_real(result->planned_memory_mb));
    if (options->profile) {
        json_object_set_new(json, "calls", timings_json(result->calls, result->call_count, has_floors(result)));
        json_object_set_new(json, "kinds", timings_json(result->kinds, result->kind_count, has_floors(result)));
    }
    if (has_floors(result))
        json_object_update_new(json, floors_json(result));
    print_json(json);
}

static void print_timings(const BenchResult *result, bool sums) {
    const Timing *timings = sums ? result->kinds : result->calls;
    int count = sums ? result->kind_count : result->call_count, width = (int)strlen("calls");
    for (int i = 0; i < count; i++)
        width = GREATER(width, (int)strlen(timings[i].name));
    int shape_width = sums ? 0 : 30;
    printf("%-22s %-*s %-*s %9s %6s %8s %6s%s\n", "kernel", width, sums ? "calls" : "name", shape_width,
           sums ? "" : "shape", "ms", "share", "GFLOP/s", "GB/s", has_floors(result) ? "  floor ms of peak" : "");
    for (const Timing *timing = timings; timing < timings + count; timing++) {
        printf("%-22s ", op_of(timing->kind)->name);
        if (sums)
            printf("%*d", width, timing->calls);
        else
            printf("%-*s", width, timing->name);
        printf(" %-*s %9.3f %5.1f%% %8.0f %6.1f", shape_width, timing->shape, 1e3 * timing->seconds,
               100 * timing->seconds / result->total.seconds, billions_a_second(timing->cost.flops, timing),
               billions_a_second(timing->cost.bytes, timing));
        if (has_floors(result))
            printf(" %9.3f %6.0f%%", 1e3 * timing->floor_seconds, 100 * timing->floor_seconds / timing->seconds);
        if (has_floors(result) && !sums)
            fputs(timing->floor_seconds > timing->arithmetic_seconds ? " memory" : " arithmetic", stdout);
        putchar('\n');
    }
    putchar('\n');
}

static void print_floor(const BenchResult *result) {
    const Peaks *peaks = &result->peaks;
    printf("floor            %.2f ms, %.0f%% of the step; the arithmetic alone takes %.2f ms\n",
           1e3 * result->total.floor_seconds, 100 * result->total.floor_seconds / result->median,
           1e3 * result->total.arithmetic_seconds);
    printf("measured peaks   %.0f GFLOP/s in f32", 1e-9 * peaks->f32);
    if (peaks->bf16 > 0)
        printf(", %.0f in bf16", 1e-9 * peaks->bf16);
    if (peaks->int8 > 0)
        printf(", %.0f in int8", 1e-9 * peaks->int8);
    printf("; memory %.0f GB/s\n", 1e-9 * peaks->bytes);
}

static void print_as_text(const char *precision, const BenchOptions *options, const BenchResult *result) {
    if (options->profile) {
        print_timings(result, false);
        print_timings(result, true);
    }
    printf("%s at %d x %d, batch %d, %s\n", options->train ? "training" : "inference", options->size, options->size,
           options->batch, precision);
    printf("images a second  %.1f\n", result->images_per_second);
    printf("step             %.2f ms (the median of %d, from %.2f to %.2f)\n", 1e3 * result->median, result->steps,
           1e3 * result->fastest, 1e3 * result->slowest);
    if (has_floors(result))
        print_floor(result);
    printf("peak memory      %.0f MB on the host; the plan takes %.0f MB on the device\n", result->peak_memory_mb,
           result->planned_memory_mb);
}

static bool run(Parser *parser, Error *error) {
    enum { MODE_TRAIN, MODE_INFER };
    BenchOptions options = {0};
    Compute compute = {.int8 = INT8_OFFERED};
    int mode = MODE_INFER, classes = 0;
    double width = 0;
    bool json = false;
    option_choice(parser, "mode", "train|infer", &mode,
                  "time whole training steps, or inference with NMS (default: infer)");
    option_integer(parser, "size", &options.size, 1, MOST_INPUT_SIDE,
                   "the side of the square input (default: the model's)");
    option_integer(parser, "batch", &options.batch, 1, MOST_BATCH, "images a step (default: 16 to train, 1 to infer)");
    option_integer(parser, "classes", &classes, 1, MOST_CLASSES, "the class count, for a cfg (default: 80)");
    width_option(parser, &width);
    option_integer(parser, "steps", &options.steps, 1, 100000, "steps to time (default: about three seconds' worth)");
    option_flag(parser, "profile", &options.profile,
                "also time each kernel call, against this machine's measured peaks");
    option_flag(parser, "json", &json, "print the result as JSON");
    compute_options(parser, &compute);
    if (!options_parse(parser, 1, 1, error))
        return false;
    if (mode == MODE_TRAIN && compute.precision_choice == PRECISION_INT8)
        return FAIL_USAGE(parser, error, "int8 is for inference; training takes another --precision");
    Model *model = open_model_or_cfg(parser->arguments[0], classes, width, error);
    BenchResult result = {0};
    if (model && mode == MODE_TRAIN)
        model_drop_spreads(model);
    bool ok = model && compute_open(&compute, error) && compute_adopt(&compute, model, parser->arguments[0], error);
    if (ok) {
        options.train = mode == MODE_TRAIN;
        options.size = options.size ? options.size : model->size;
        options.batch = options.batch ? options.batch : options.train ? 16 : 1;
        options.precision = compute.precision;
        ok = bench_run(compute.device, model, &options, &result, error);
    }
    if (ok && json)
        print_as_json(compute.device, compute_precision_name(&compute, model), &options, &result);
    else if (ok)
        print_as_text(compute_precision_name(&compute, model), &options, &result);
    bench_free(&result);
    compute_close(&compute);
    model_free(model);
    return ok;
}

const Command command_bench = {"bench", "MODEL|CFG", "time training steps or inference", run};
