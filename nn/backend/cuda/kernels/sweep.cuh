// How the memory-bound kernels walk a tensor. A thread keeps one pack of channels, so their coefficients stay in its
// registers, and a grid that just fills the card moves through the rows together. A pass that runs against the
// direction of the one before it starts on rows that are still in the L2 cache.
#pragma once
#include "nn/backend/cuda/kernels/common.cuh"

enum { MOST_LANES = 8, BLOCK_CHANNELS = MOST_LANES * PACK };

struct Sweep {
    int rows, channels;
    int lanes; // threads across a block

    DEVICE int first_channel() const { return (int)blockIdx.x * lanes * PACK; }
    DEVICE int block_channels() const { return LESSER(lanes * PACK, channels - first_channel()); }
    DEVICE int offset() const { return (int)threadIdx.x % lanes * PACK; }
    DEVICE int channel() const { return first_channel() + offset(); }
    DEVICE int depth() const { return THREADS / lanes; }
    DEVICE bool active() const { return channel() < channels && (int)threadIdx.x / lanes < depth(); }

    // Fetches DEPTH rows before it uses any, to keep enough loads in flight.
    template <int DEPTH, bool BACKWARDS, typename Fetch, typename Use> DEVICE void run(Fetch fetch, Use use) const {
        if (!active())
            return;
        int step = (int)gridDim.y * depth(), row = (int)blockIdx.y * depth() + (int)threadIdx.x / lanes;
        auto place = [&](int index) { return BACKWARDS ? rows - 1 - index : index; };
        for (; row + (DEPTH - 1) * step < rows; row += DEPTH * step) {
            decltype(fetch(0)) fetched[DEPTH];
#pragma unroll
            for (int i = 0; i < DEPTH; i++)
                fetched[i] = fetch(place(row + i * step));
#pragma unroll
            for (int i = 0; i < DEPTH; i++)
                use(place(row + i * step), fetched[i]);
        }
        for (; row < rows; row += step)
            use(place(row), fetch(place(row)));
    }

    // This thread's part of a block's coefficients.
    DEVICE Values share(const float *coefficients) const {
        Values values;
        FOR_PACK(i) values[i] = coefficients[offset() + i];
        return values;
    }

    // Adds every thread's two sums to totals[2][channels]; see add_to_total on order.
    DEVICE void reduce(const Values &first, const Values &second, double *totals) const {
        __shared__ float parts[2][THREADS * PACK];
        FOR_PACK(i) {
            parts[0][threadIdx.x * PACK + i] = first[i];
            parts[1][threadIdx.x * PACK + i] = second[i];
        }
        __syncthreads();
        int which = (int)threadIdx.x / BLOCK_CHANNELS, column = (int)threadIdx.x % BLOCK_CHANNELS;
        if (which >= 2 || column >= block_channels())
            return;
        float sum = 0;
#pragma unroll 8
        for (int i = 0; i < depth(); i++)
            sum += parts[which][i * lanes * PACK + column];
        atomicAdd(&totals[which * channels + first_channel() + column], (double)sum);
    }
};

// Launches `kernel`, whose first parameter is the Sweep and whose launch bounds promise `resident` blocks a processor.
template <typename... Parameters, typename... Arguments>
static void start_sweep(const Launch *launch, void (*kernel)(Parameters...), Shape shape, int resident, int least_rows,
                        Arguments... arguments) {
    int packs = shape.channels / PACK, groups = DIVIDE_UP(packs, (int)MOST_LANES);
    Sweep sweep = {(int)shape_rows(shape), shape.channels, DIVIDE_UP(packs, groups)};
    int wanted = DIVIDE_UP(sweep.rows, THREADS / sweep.lanes * least_rows);
    int bands = GREATER(1, LESSER(wanted, launch->processors * resident / groups));
    start(launch, kernel, dim3(groups, bands), THREADS, sweep, arguments...);
}

static inline Needs needs_totals(int channels) {
    return {2 * sizeof(double) * channels, 0};
}
