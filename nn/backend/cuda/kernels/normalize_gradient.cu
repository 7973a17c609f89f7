// The backward pass recomputes the activation from the convolution's output, and sums incoming gradients as it reads.
#include "nn/backend/cuda/kernels/normalize.cuh"

enum { RESIDENT = 3 };

template <typename T, bool PLAIN> struct Sources {
    Norm norm;
    const float *saved;
    Rows<T> x, dy[MOST_SUMMED_GRADIENTS];
    int count;

    struct Fetched {
        Pack<T> x, dy[PLAIN ? 1 : MOST_SUMMED_GRADIENTS];
    };

    enum { DEPTH = PLAIN && sizeof(T) == 2 ? 2 : 1 };

    DEVICE Affine affine(const Sweep &sweep, int channel) const {
        return saved ? norm.affine(channel, saved[channel], saved[sweep.channels + channel])
                     : norm.running_affine(channel);
    }

    DEVICE Fetched fetch(int row, int channel) const {
        Fetched fetched = {x.fetch(row, channel), {dy[0].fetch(row, channel)}};
#pragma unroll
        for (int i = 1; i < COUNT_OF(fetched.dy); i++)
            if (i < count)
                fetched.dy[i] = dy[i].fetch(row, channel);
        return fetched;
    }

    // The gradient at the activation's input.
    DEVICE Values gradient(const Fetched &fetched, const Values &values, const Values &scale,
                           const Values &shift) const {
        Values sum = fetched.dy[0].values();
#pragma unroll
        for (int i = 1; i < COUNT_OF(fetched.dy); i++)
            if (i < count)
                sum += fetched.dy[i].values();
        with_activation<PLAIN>(norm.attributes.activation, [&](Activation activation) {
            FOR_PACK(i) sum[i] *= activation_slope(activation, values[i] * scale[i] + shift[i]);
        });
        return sum;
    }
};

// Sums the gradient, and its product with x less the mean.
template <typename T, bool PLAIN>
static __global__ void __launch_bounds__(THREADS, RESIDENT)
    sum_gradients(Sweep sweep, Sources<T, PLAIN> sources, double *totals) {
    __shared__ float scales[BLOCK_CHANNELS], shifts[BLOCK_CHANNELS], means[BLOCK_CHANNELS];
    if ((int)threadIdx.x < sweep.block_channels()) {
        Affine affine = sources.affine(sweep, sweep.first_channel() + (int)threadIdx.x);
        scales[threadIdx.x] = affine.scale;
        shifts[threadIdx.x] = affine.shift;
        means[threadIdx.x] = affine.mean;
    }
    __syncthreads();
    Values scale = sweep.share(scales), shift = sweep.share(shifts), mean = sweep.share(means), sum = {}, moment = {};
    int channel = sweep.channel();
    sweep.run<Sources<T, PLAIN>::DEPTH, true>([&](int row) { return sources.fetch(row, channel); },
                                              [&](int, const auto &fetched) {
                                                  Values x = fetched.x.values();
                                                  Values gradient = sources.gradient(fetched, x, scale, shift);
                                                  sum += gradient;
                                                  FOR_PACK(i) moment[i] += gradient[i] * (x[i] - mean[i]);
                                              });
    sweep.reduce(sum, moment, totals);
}

// dx = scale * gradient + slope * x + level, where the last two carry what flows through the batch's statistics.
template <typename T, bool PLAIN>
static __global__ void __launch_bounds__(THREADS, RESIDENT)
    spread_gradients(Sweep sweep, Sources<T, PLAIN> sources, const double *totals, Rows<T> dx, float *by_gamma,
                     float *by_beta, float own_share) {
    __shared__ float scales[BLOCK_CHANNELS], shifts[BLOCK_CHANNELS], slopes[BLOCK_CHANNELS], levels[BLOCK_CHANNELS];
    if ((int)threadIdx.x < sweep.block_channels()) {
        int own = sweep.first_channel() + (int)threadIdx.x;
        Affine affine = sources.affine(sweep, own);
        float sum = sources.saved ? (float)totals[own] : 0;
        float moment = sources.saved ? (float)totals[sweep.channels + own] * affine.inverse : 0;
        float share = affine.scale / (float)sources.norm.rows, slope = -share * moment * affine.inverse;
        scales[threadIdx.x] = affine.scale;
        shifts[threadIdx.x] = affine.shift;
        slopes[threadIdx.x] = slope;
        levels[threadIdx.x] = -share * sum - slope * affine.mean;
        if (blockIdx.y == 0 && by_gamma)
            by_gamma[own] = own_share * moment;
        if (blockIdx.y == 0 && by_beta)
            by_beta[own] = own_share * sum;
    }
    __syncthreads();
    Values scale = sweep.share(scales), shift = sweep.share(shifts), slope = sweep.share(slopes),
           level = sweep.share(levels);
    int channel = sweep.channel();
    sweep.run<Sources<T, PLAIN>::DEPTH, false>([&](int row) { return sources.fetch(row, channel); },
                                               [&](int row, const auto &fetched) {
                                                   Values x = fetched.x.values();
                                                   Values gradient = sources.gradient(fetched, x, scale, shift);
                                                   FOR_PACK(i)
                                                   x[i] = scale[i] * gradient[i] + (slope[i] * x[i] + level[i]);
                                                   dx.store(row, channel, x);
                                               });
}

static void launch_gradient(const Launch *launch, const Call *call) {
    View x = call->inputs[0];
    bool batch = call->attributes.batch_statistics;
    int first = batch ? 2 : 1, count = call->input_count - first;
    double *totals = (double *)launch->zeroed;
    with_variant(x.type, call->attributes.activation == ACTIVATION_SILU && count == 1, [&](auto value, auto plain) {
        using T = decltype(value);
        constexpr bool PLAIN = decltype(plain)::value;
        Sources<T, PLAIN> sources = {
            norm_of(launch->context, call), batch ? (float *)call->inputs[1].data : NULL, rows_of<T>(x), {}, count};
        for (int i = 0; i < count; i++)
            sources.dy[i] = rows_of<T>(call->inputs[first + i]);
        if (batch)
            start_sweep(launch, sum_gradients<T, PLAIN>, x.shape, RESIDENT, 2, sources, totals);
        if (sources.norm.pooled)
            launch_sum(launch, totals, 2 * (size_t)x.shape.channels, SUM_DOUBLES);
        start_sweep(launch, spread_gradients<T, PLAIN>, x.shape, RESIDENT, 1, sources, totals,
                    rows_of<T>(call->outputs[0]), batch ? call->gradients[NORM_GAMMA] : NULL,
                    batch ? call->gradients[NORM_BETA] : NULL, pooled_gradient_share(launch->context));
    });
}

template <typename T>
static __global__ void __launch_bounds__(THREADS, RESIDENT) sum_rows(Sweep sweep, Rows<T> dy, double *totals) {
    Values sum = {};
    sweep.run<4, false>([&](int row) { return dy.fetch(row, sweep.channel()); },
                        [&](int, const Pack<T> &pack) { sum += pack.values(); });
    sweep.reduce(sum, Values{}, totals);
}

static __global__ void keep_sums(const double *totals, float *sums, int count) {
    if (item_index() < (size_t)count)
        sums[item_index()] = (float)totals[item_index()];
}

static void launch_bias_gradient(const Launch *launch, const Call *call) {
    View dy = call->inputs[0];
    double *totals = (double *)launch->zeroed;
    with_type(dy.type, [&](auto value) {
        using T = decltype(value);
        start_sweep(launch, sum_rows<T>, dy.shape, RESIDENT, 4, rows_of<T>(dy), totals);
    });
    start(launch, keep_sums, blocks_for(dy.shape.channels), THREADS, totals, call->gradients[CONV_BIAS],
          dy.shape.channels);
}

static Needs gradient_needs(const Context *, const Call *call) {
    return needs_totals(call->inputs[0].shape.channels);
}

const Kernel kernel_normalize_gradient = {launch_gradient, gradient_needs};
const Kernel kernel_bias_gradient = {launch_bias_gradient, gradient_needs};
