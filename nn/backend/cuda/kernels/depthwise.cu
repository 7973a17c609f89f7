// Depthwise convolutions, which move memory more than they compute.
#include "nn/backend/cuda/kernels/cell.cuh"
#include "nn/backend/cuda/kernels/sweep.cuh"

enum { RESIDENT = 4, LEAST_ROWS = 16 };

// Along one axis: where `tap` of the target's `place` reads the source. False if it reads nothing.
template <bool BACKWARD> static DEVICE bool find_source(Attributes window, int place, int tap, int side, int *source) {
    int reach = place + window.pad - tap;
    *source = BACKWARD ? reach / window.stride : place * window.stride - window.pad + tap;
    return *source >= 0 && *source < side && (!BACKWARD || *source * window.stride == reach);
}

// Backwards too, each pixel gathers, so nothing is added atomically.
template <typename T, bool BACKWARD>
static __global__ void convolve(Attributes window, Shape from, Rows<T> source, Rows<float> weight, Rows<float> bias,
                                Shape to, Rows<T> target) {
    Cell cell;
    if (!find_cell(to, &cell))
        return;
    Values sum = bias.data ? bias.load(0, cell.channel) : Values{};
    for (int row = 0, y, x; row < window.size; row++) {
        if (!find_source<BACKWARD>(window, cell.y, row, from.height, &y))
            continue;
        for (int column = 0; column < window.size; column++) {
            if (!find_source<BACKWARD>(window, cell.x, column, from.width, &x))
                continue;
            Values values = source.load(row_at(from, cell.image, y, x), cell.channel);
            Values weights = weight.load(row * window.size + column, cell.channel);
            FOR_PACK(i) sum[i] += weights[i] * values[i];
        }
    }
    target.store(cell.row, cell.channel, sum);
}

static void launch_convolve(const Launch *launch, const Call *call) {
    View source = call->inputs[0], target = call->outputs[0];
    Rows<float> weight = {call->parameters[CONV_WEIGHT], target.shape.channels},
                bias = {call->parameters[CONV_BIAS], 0};
    with_type(source.type, [&](auto value) {
        using T = decltype(value);
        start(launch, call->kind == OP_DEPTHWISE ? convolve<T, false> : convolve<T, true>, blocks_for(target.shape),
              THREADS, call->attributes, source.shape, rows_of<T>(source), weight, bias, target.shape,
              rows_of<T>(target));
    });
}

// A sweep reduces two sums, so the taps go in pairs. The bias counts as one more tap, which reads ones.
template <typename T>
static __global__ void __launch_bounds__(THREADS, RESIDENT)
    sum_taps(Sweep sweep, Attributes window, Shape out, Rows<T> dy, Shape in, Rows<T> x, double *totals) {
    int taps = window.size * window.size, channel = sweep.channel();
    for (int pair = 0; pair <= taps; pair += 2) {
        Values sums[2] = {};
        auto add_row = [&](int row, const Pack<T> &fetched) {
            Values gradients = fetched.values();
            int line = row / out.width, image = line / out.height, from_y, from_x;
#pragma unroll
            for (int which = 0; which < 2; which++) {
                int tap = pair + which;
                if (tap >= taps) {
                    sums[which] += gradients;
                } else if (find_source<false>(window, line % out.height, tap / window.size, in.height, &from_y) &&
                           find_source<false>(window, row % out.width, tap % window.size, in.width, &from_x)) {
                    Values values = x.load(row_at(in, image, from_y, from_x), channel);
                    FOR_PACK(i) sums[which][i] += gradients[i] * values[i];
                }
            }
        };
        sweep.run<2, false>([&](int row) { return dy.fetch(row, channel); }, add_row);
        sweep.reduce(sums[0], sums[1], totals + (size_t)pair * sweep.channels);
        __syncthreads();
    }
}

static __global__ void store_gradients(const double *totals, int weight_count, int channels, float *weight,
                                       float *bias) {
    int index = (int)item_index();
    if (weight && index < weight_count)
        weight[index] = (float)totals[index];
    if (bias && index < channels)
        bias[index] = (float)totals[weight_count + index];
}

static Needs needs_taps(const Context *, const Call *call) {
    return needs_totals((call->attributes.size * call->attributes.size / 2 + 1) * call->inputs[0].shape.channels);
}

static void launch_gradient(const Launch *launch, const Call *call) {
    View dy = call->inputs[0], x = call->inputs[1];
    double *totals = (double *)launch->zeroed;
    with_type(dy.type, [&](auto value) {
        using T = decltype(value);
        start_sweep(launch, sum_taps<T>, dy.shape, RESIDENT, LEAST_ROWS, call->attributes, dy.shape, rows_of<T>(dy),
                    x.shape, rows_of<T>(x), totals);
    });
    int weight_count = call->attributes.size * call->attributes.size * dy.shape.channels;
    start(launch, store_gradients, blocks_for((size_t)weight_count), THREADS, totals, weight_count, dy.shape.channels,
          call->gradients[CONV_WEIGHT], call->gradients[CONV_BIAS]);
}

const Kernel kernel_depthwise = {launch_convolve, NULL};
const Kernel kernel_depthwise_gradient = {launch_gradient, needs_taps};
