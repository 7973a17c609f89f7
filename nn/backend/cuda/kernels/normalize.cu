// BN or bias, activation and residual: one pass for the batch's statistics, and one for the rest.
#include "nn/backend/cuda/kernels/normalize.cuh"
#include "nn/math/moments.h"

enum { RESIDENT = 4 };

// Sums are taken about the first row, so that a large mean does not swamp the variance.
template <typename T>
static __global__ void __launch_bounds__(THREADS, RESIDENT) sum_moments(Sweep sweep, Rows<T> x, double *totals) {
    int channel = sweep.channel();
    Values origin = sweep.active() ? x.load(0, channel) : Values{}, sum = {}, squares = {};
    sweep.run<4, true>([&](int row) { return x.fetch(row, channel); },
                       [&](int, const Pack<T> &pack) {
                           Values values = pack.values();
                           FOR_PACK(i) {
                               float offset = values[i] - origin[i];
                               sum[i] += offset;
                               squares[i] += offset * offset;
                           }
                       });
    sweep.reduce(sum, squares, totals);
}

template <typename T> static __global__ void move_to_zero(Rows<T> x, int rows, int channels, double *totals) {
    int channel = (int)item_index();
    if (channel < channels)
        moments_to_zero((float)*x.at(0, channel), rows, &totals[channel], &totals[channels + channel]);
}

// The first band of blocks also records the statistics.
static DEVICE Affine batch_affine(const Sweep &sweep, const Norm &norm, int channel, float origin, const double *totals,
                                  float *saved) {
    double share = 1 / norm.rows, offset = totals[channel] * share;
    float mean = origin + (float)offset, variance = (float)(totals[sweep.channels + channel] * share - offset * offset);
    variance = variance < 0 ? 0 : variance;
    float inverse = 1 / sqrtf(variance + norm.attributes.epsilon);
    if (blockIdx.y == 0) {
        saved[channel] = mean;
        saved[sweep.channels + channel] = inverse;
        float unbiased = variance * (float)(norm.rows / GREATER(norm.rows - 1, 1));
        float momentum = norm.attributes.momentum;
        if (isfinite(mean) && isfinite(unbiased)) {
            norm.mean[channel] = (1 - momentum) * norm.mean[channel] + momentum * mean;
            norm.variance[channel] = (1 - momentum) * norm.variance[channel] + momentum * unbiased;
        }
    }
    return norm.affine(channel, mean, inverse);
}

template <typename T, bool PLAIN>
static __global__ void __launch_bounds__(THREADS, RESIDENT)
    normalize(Sweep sweep, Norm norm, Rows<T> x, Rows<T> residual, Rows<T> y, const double *totals, float *saved) {
    __shared__ float scales[BLOCK_CHANNELS], shifts[BLOCK_CHANNELS];
    if ((int)threadIdx.x < sweep.block_channels()) {
        int own = sweep.first_channel() + (int)threadIdx.x;
        Affine affine = saved ? batch_affine(sweep, norm, own, norm.pooled ? 0 : (float)*x.at(0, own), totals, saved)
                              : norm.running_affine(own);
        scales[threadIdx.x] = affine.scale;
        shifts[threadIdx.x] = affine.shift;
    }
    __syncthreads();
    Values scale = sweep.share(scales), shift = sweep.share(shifts);
    int channel = sweep.channel();
    bool adds = !PLAIN && residual.data;
    struct Fetched {
        Pack<T> x, residual;
    };
    sweep.run<(PLAIN ? 8 : 4) / sizeof(T), false>(
        [&](int row) {
            return Fetched{x.fetch(row, channel), adds ? residual.fetch(row, channel) : Pack<T>{}};
        },
        [&](int row, const Fetched &fetched) {
            Values values = fetched.x.values();
            with_activation<PLAIN>(norm.attributes.activation, [&](Activation activation) {
                FOR_PACK(i) values[i] = activate(activation, values[i] * scale[i] + shift[i]);
            });
            if (adds)
                values += fetched.residual.values();
            y.store(row, channel, values);
        });
}

static void launch_normalize(const Launch *launch, const Call *call) {
    View x = call->inputs[0], residual = call->input_count > 1 ? call->inputs[1] : View{};
    float *saved = call->attributes.batch_statistics ? (float *)call->outputs[1].data : NULL;
    double *totals = (double *)launch->zeroed;
    Norm norm = norm_of(launch->context, call);
    with_variant(x.type, call->attributes.activation == ACTIVATION_SILU && !residual.data, [&](auto value, auto plain) {
        using T = decltype(value);
        if (saved)
            start_sweep(launch, sum_moments<T>, x.shape, RESIDENT, 4, rows_of<T>(x), totals);
        if (norm.pooled) {
            start(launch, move_to_zero<T>, blocks_for(x.shape.channels), THREADS, rows_of<T>(x),
                  (int)shape_rows(x.shape), x.shape.channels, totals);
            launch_sum(launch, totals, 2 * (size_t)x.shape.channels, SUM_DOUBLES);
        }
        start_sweep(launch, normalize<T, decltype(plain)::value>, x.shape, RESIDENT, 1, norm, rows_of<T>(x),
                    rows_of<T>(residual), rows_of<T>(call->outputs[0]), totals, saved);
    });
}

static Needs normalize_needs(const Context *, const Call *call) {
    return needs_totals(call->attributes.batch_statistics ? call->inputs[0].shape.channels : 0);
}

// In place, on the convolution's output.
static void launch_bias(const Launch *launch, const Call *call) {
    Call shift = {};
    shift.kind = OP_ACTIVATION;
    shift.input_count = shift.output_count = 1;
    shift.inputs[0] = shift.outputs[0] = call->outputs[0];
    shift.parameters[0] = call->parameters[CONV_BIAS];
    launch_normalize(launch, &shift);
}

const Kernel kernel_normalize = {launch_normalize, normalize_needs};
const Kernel kernel_bias = {launch_bias, NULL};
