// OP_OPTIMIZE: one pass to accumulate and measure the gradient, and one to step and average.
#include "nn/backend/cpu/kernels/kernels.h"
#include "nn/math/optimizer.h"

enum { BLOCK = 1024 }; // squares are summed in f32 only this far

static Range aligned_part(size_t first, size_t end, int part, int parts) {
    Range range = range_part((end - first) / PARAMETER_ALIGNMENT, part, parts);
    return (Range){first + range.first * PARAMETER_ALIGNMENT, first + range.end * PARAMETER_ALIGNMENT};
}

static double accumulate(const Context *context, bool restart, Range range) {
    const float *gradients = context->stores[STORE_GRADIENTS];
    float *accumulated = context->stores[STORE_ACCUMULATED], unscale = 1 / context->totals->loss_scale;
    double sum = 0;
    for (size_t block = range.first; block < range.end; block += BLOCK) {
        Real squares = {0};
        for (size_t i = block; i < LESSER(block + BLOCK, range.end); i += LANES) {
            Real gradient = floats_load(gradients + i, LANES) * unscale;
            if (!restart)
                gradient += floats_load(accumulated + i, LANES);
            floats_store(accumulated + i, LANES, gradient);
            squares += gradient * gradient;
        }
        sum += real_sum(squares);
    }
    return sum;
}

// The group TRAINED_GROUPS stands for the values that are only averaged.
static void update(Context context, StepSettings step, Group group, float clip, Range range) {
    float *const *stores = context.stores;
    bool adam = step.optimizer == OPTIMIZER_ADAMW, penalized = group != GROUP_WEIGHTS && stores[STORE_PENALTY];
    for (size_t i = range.first; i < range.end; i += LANES) {
        Real value = floats_load(stores[STORE_VALUES] + i, LANES);
        if (group != TRAINED_GROUPS) {
            Real velocity = floats_load(stores[STORE_VELOCITY] + i, LANES);
            Real square = adam ? floats_load(stores[STORE_SQUARES] + i, LANES) : real_of(0);
            Real penalty = penalized ? floats_load(stores[STORE_PENALTY] + i, LANES) : real_of(0);
            Real gradient = floats_load(stores[STORE_ACCUMULATED] + i, LANES) * clip;
            value = optimizer_update(&step, group, value, gradient, penalty, &velocity, &square);
            floats_store(stores[STORE_VALUES] + i, LANES, value);
            floats_store(stores[STORE_VELOCITY] + i, LANES, velocity);
            if (adam)
                floats_store(stores[STORE_SQUARES] + i, LANES, square);
        }
        float *average = stores[STORE_AVERAGE] + i;
        floats_store(average, LANES, optimizer_average(&step, floats_load(average, LANES), value));
    }
}

static size_t scratch_size(const Call *call, const Workspace *work) {
    (void)call;
    return work->threads * sizeof(double);
}

static void run(const Call *call, const Workspace *work) {
    const Context *context = work->context;
    const StepSettings *step = call->inputs[0].data;
    const size_t *ends = context->group_ends;
    double *sums = (double *)work->scratch, sum = 0;
    if (context->sharing.team)
        context->sharing.team->finish_sums(context->sharing.team);
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++)
        sums[part] = accumulate(context, step->restart, aligned_part(0, ends[TRAINED_GROUPS - 1], part, work->threads));
    for (int part = 0; part < work->threads; part++)
        sum += sums[part];
    float clip = step->apply ? optimizer_judge(step, sum, context->totals) : 0;
    if (clip == 0)
        return;
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++)
        for (int group = 0; group <= TRAINED_GROUPS; group++) {
            size_t first = group ? ends[group - 1] : 0,
                   end = group < TRAINED_GROUPS ? ends[group] : context->value_count;
            update(*context, *step, (Group)group, clip, aligned_part(first, end, part, work->threads));
        }
}

const Kernel KERNEL(optimize) = {run, scratch_size};
