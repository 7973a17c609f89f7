// The portable convolution: each thread gathers the windows of a tile of grid points into an f32 matrix, and
// OpenBLAS multiplies it on that thread. It takes every call but those in int8.
#include "nn/backend/cpu/kernels/ending.h"

#include <cblas.h>

enum { TILE_POINTS = 256 };

typedef struct {
    Plan plan;
    Sweep sweep;
    size_t windows_size, products_size, part_size; // a part's scratch: windows, products, then a weight gradient
} BlasPlan;

static size_t weight_count(const Sweep *sweep) {
    return sweep_filter_size(sweep) * (sweep->backward ? sweep->source : sweep->target).shape.channels;
}

static Plan *plan_call(const Call *call, const Workspace *work) {
    if (call->inputs[0].type == TYPE_U8)
        return NULL;
    BlasPlan *plan = NEW(BlasPlan, 1);
    const Sweep *sweep = &plan->sweep;
    plan->sweep = sweep_of(call);
    size_t weights_size = whole_lines(weight_count(sweep) * sizeof(float));
    bool gradient = call->kind == OP_CONV_WEIGHT_GRADIENT;
    plan->windows_size = sizeof(float[TILE_POINTS]) * sweep->window * sweep->window * sweep->source.shape.channels;
    plan->products_size = sizeof(float[TILE_POINTS]) * sweep->target.shape.channels;
    plan->part_size = plan->windows_size + plan->products_size + (gradient ? weights_size : 0);
    size_t bias_size = KERNEL(sum_rows_scratch_size)(&sweep->target, work);
    plan->plan = (Plan){call, GREATER(work->threads * plan->part_size, bias_size), gradient ? 0 : weights_size};
    return &plan->plan;
}

// Rounded as the activations are, like the weights of every other method.
static void copy_weights(Type type, float *target, const float *source, int count) {
    for (int i = 0; i < count; i += LANES) {
        Real value = floats_load(source + i, count - i);
        floats_store(target + i, count - i,
                     type == TYPE_BF16 ? (Real)(words_from_halves(real_to_bf16(value)) << 16) : value);
    }
}

// Forward weights keep their order. Backward ones become [phase][tap][filter][input].
static bool pack(const Plan *base, const Workspace *work, void *packed) {
    (void)work;
    const Sweep *sweep = &((const BlasPlan *)base)->sweep;
    const float *weights = base->call->parameters[CONV_WEIGHT];
    float *target = packed;
    if (!sweep->backward) {
        copy_weights(sweep->source.type, target, weights, (int)weight_count(sweep));
        return true;
    }
    int inputs = sweep->target.shape.channels;
    for (int phase = 0; phase < sweep->phases * sweep->phases; phase++) {
        TapRun rows = sweep_taps(sweep, phase / sweep->phases), columns = sweep_taps(sweep, phase % sweep->phases);
        for (int tap = 0; tap < rows.count * columns.count; tap++) {
            const float *source =
                weights + sweep_weight(sweep, rows, columns, tap / columns.count, tap % columns.count);
            for (int filter = 0; filter < sweep->source.shape.channels; filter++, target += inputs)
                copy_weights(sweep->source.type, target, source + filter * sweep_filter_size(sweep), inputs);
        }
    }
    return true;
}

static void gather_windows(const Sweep *sweep, TapRun rows, TapRun columns, Range points, float *windows) {
    const View source = sweep->source;
    int channels = source.shape.channels;
    Point point = sweep_point(sweep, points.first);
    for (size_t index = points.first; index < points.end; index++, sweep_advance(sweep, &point)) {
        int top = point.y * sweep->source_step - sweep->pad + rows.offset;
        int left = point.x * sweep->source_step - sweep->pad + columns.offset;
        for (int y = top; y < top + rows.count; y++)
            for (int x = left; x < left + columns.count; x++, windows += channels) {
                bool inside = y >= 0 && y < source.shape.height && x >= 0 && x < source.shape.width;
                size_t row = inside ? view_row_at(&source, point.image, y, x) : 0;
                for (int channel = 0; channel < channels; channel += LANES)
                    floats_store(windows + channel, channels - channel,
                                 inside ? row_load(source.type, &source, row, channel) : real_of(0));
            }
    }
}

static void write_products(const BlasPlan *plan, int phase, Range points, const float *products) {
    const Sweep *sweep = &plan->sweep;
    const Call *call = plan->plan.call;
    int channels = sweep->target.shape.channels;
    Point point = sweep_point(sweep, points.first);
    for (size_t index = points.first; index < points.end; index++, sweep_advance(sweep, &point), products += channels) {
        char *target = sweep_target(sweep, point, phase / sweep->phases, phase % sweep->phases);
        for (int channel = 0; target && channel < channels; channel += LANES) {
            Ending ending = ending_of(call, channel);
            end_vector(call, &ending, floats_load(products + channel, channels - channel), index, channel, target);
        }
    }
}

static void convolve_tile(const BlasPlan *plan, const float *weights, Range points, char *scratch) {
    const Sweep *sweep = &plan->sweep;
    float *windows = (float *)scratch, *products = (float *)(scratch + plan->windows_size);
    int count = (int)(points.end - points.first), channels = sweep->target.shape.channels;
    for (int phase = 0; phase < sweep->phases * sweep->phases; phase++) {
        TapRun rows = sweep_taps(sweep, phase / sweep->phases), columns = sweep_taps(sweep, phase % sweep->phases);
        int depth = rows.count * columns.count * sweep->source.shape.channels;
        gather_windows(sweep, rows, columns, points, windows);
        if (depth)
            cblas_sgemm(CblasRowMajor, CblasNoTrans, sweep->backward ? CblasNoTrans : CblasTrans, count, channels,
                        depth, 1, windows, depth, weights, sweep->backward ? channels : depth, 0, products, channels);
        else
            memset(products, 0, plan->products_size);
        write_products(plan, phase, points, products);
        weights += (size_t)depth * channels;
    }
}

static float *part_gradient(const BlasPlan *plan, char *scratch) {
    return (float *)(scratch + plan->windows_size + plan->products_size);
}

static void add_tile_gradient(const BlasPlan *plan, Range points, char *scratch) {
    const Sweep *sweep = &plan->sweep;
    float *windows = (float *)scratch, *dy = (float *)(scratch + plan->windows_size);
    View rows = view_rows(&sweep->target, points);
    int filters = rows.shape.channels, depth = (int)sweep_filter_size(sweep);
    gather_windows(sweep, sweep_taps(sweep, 0), sweep_taps(sweep, 0), points, windows);
    KERNEL(convert)(view_dense(dy, rows.shape, TYPE_F32), rows);
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, filters, depth, rows.shape.width, 1, dy, filters, windows,
                depth, 1, part_gradient(plan, scratch), depth);
}

static bool run(const Plan *base, const Workspace *work, const void *packed) {
    const BlasPlan *plan = (const BlasPlan *)base;
    const Call *call = base->call;
    bool gradient = call->kind == OP_CONV_WEIGHT_GRADIENT;
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++) {
        char *scratch = work->scratch + part * plan->part_size;
        Range points = range_part(plan->sweep.points, part, work->threads);
        if (gradient)
            memset(part_gradient(plan, scratch), 0, weight_count(&plan->sweep) * sizeof(float));
        for (size_t first = points.first; first < points.end; first += TILE_POINTS) {
            Range tile = {first, LESSER(first + TILE_POINTS, points.end)};
            if (gradient)
                add_tile_gradient(plan, tile, scratch);
            else
                convolve_tile(plan, packed, tile, scratch);
        }
    }
    if (gradient && call->gradients[CONV_WEIGHT]) {
        const float *parts = part_gradient(plan, work->scratch);
        size_t count = weight_count(&plan->sweep), step = plan->part_size / sizeof(float);
        KERNEL(sum_parts)(call->gradients[CONV_WEIGHT], parts, count, work->threads, step);
    }
    if (gradient && call->gradients[CONV_BIAS])
        KERNEL(sum_rows)(&plan->sweep.target, work, call->gradients[CONV_BIAS]);
    return true;
}

const Method KERNEL(blas) = {"OpenBLAS", plan_call, pack, run, free_flat_plan};
