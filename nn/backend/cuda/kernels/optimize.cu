// The three parts of nn/math/optimizer.h. The last also refreshes the half-precision weights.
#include "nn/backend/cuda/kernels/common.cuh"
#include "nn/math/optimizer.h"

struct Verdict {
    double sum_of_squares;
    float factor; // stays 0 unless a step is taken
};

static DEVICE Rows<float> store_of(const Context &context, Store store) {
    return {context.stores[store], PACK};
}

static __global__ void accumulate(Context context, const StepSettings *step, Verdict *verdict) {
    size_t packs = context.group_ends[TRAINED_GROUPS - 1] / PACK;
    float unscale = 1 / context.totals->loss_scale, squares = 0;
    for (size_t pack = item_index(); pack < packs; pack += (size_t)gridDim.x * THREADS) {
        Values gradient = store_of(context, STORE_GRADIENTS).load(pack, 0);
        Values sum = step->restart ? Values{} : store_of(context, STORE_ACCUMULATED).load(pack, 0);
        FOR_PACK(i) {
            sum[i] += gradient[i] * unscale;
            squares += sum[i] * sum[i];
        }
        store_of(context, STORE_ACCUMULATED).store(pack, 0, sum);
    }
    add_to_total(squares, &verdict->sum_of_squares);
}

static __global__ void judge(Totals *totals, const StepSettings *step, Verdict *verdict) {
    if (step->apply)
        verdict->factor = optimizer_judge(step, verdict->sum_of_squares, totals);
}

static DEVICE void train(const Context &context, const StepSettings *step, size_t pack, float factor, Values &value) {
    size_t first = pack * PACK;
    Group group = first < context.group_ends[GROUP_WEIGHTS]  ? GROUP_WEIGHTS
                  : first < context.group_ends[GROUP_GAMMAS] ? GROUP_GAMMAS
                                                             : GROUP_BIASES;
    bool adam = step->optimizer == OPTIMIZER_ADAMW;
    Values gradient = store_of(context, STORE_ACCUMULATED).load(pack, 0);
    Values velocity = store_of(context, STORE_VELOCITY).load(pack, 0);
    Values square = adam ? store_of(context, STORE_SQUARES).load(pack, 0) : Values{};
    Values penalty = group == GROUP_WEIGHTS ? Values{} : store_of(context, STORE_PENALTY).load(pack, 0);
    FOR_PACK(i)
    value[i] = optimizer_update(step, group, value[i], gradient[i] * factor, penalty[i], &velocity[i], &square[i]);
    store_of(context, STORE_VALUES).store(pack, 0, value);
    store_of(context, STORE_VELOCITY).store(pack, 0, velocity);
    if (adam)
        store_of(context, STORE_SQUARES).store(pack, 0, square);
}

template <typename T>
static __global__ void update(Context context, const StepSettings *step, const Verdict *verdict, Rows<T> weights) {
    size_t pack = item_index();
    if (verdict->factor == 0 || pack >= context.value_count / PACK)
        return;
    Values value = store_of(context, STORE_VALUES).load(pack, 0),
           average = store_of(context, STORE_AVERAGE).load(pack, 0);
    if (pack < context.group_ends[TRAINED_GROUPS - 1] / PACK)
        train(context, step, pack, verdict->factor, value);
    FOR_PACK(i) average[i] = optimizer_average(step, average[i], value[i]);
    store_of(context, STORE_AVERAGE).store(pack, 0, average);
    if (weights.data)
        weights.store(pack, 0, value);
}

static void launch_optimize(const Launch *launch, const Call *call) {
    const Context &context = *launch->context;
    const StepSettings *step = (const StepSettings *)call->inputs[0].data;
    Verdict *verdict = (Verdict *)launch->zeroed;
    if (context.sharing.team)
        launch_finish_sums(launch);
    start(launch, accumulate, dim3(8 * launch->processors), THREADS, context, step, verdict);
    start(launch, judge, dim3(1), 1, context.totals, step, verdict);
    with_type(launch->precision, [&](auto value) {
        using T = decltype(value);
        start(launch, update<T>, blocks_for(context.value_count / PACK), THREADS, context, step, verdict,
              Rows<T>{(T *)launch->weights, PACK});
    });
}

static Needs optimize_needs(const Context *, const Call *) {
    return {sizeof(Verdict), 0};
}

const Kernel kernel_optimize = {launch_optimize, optimize_needs};
