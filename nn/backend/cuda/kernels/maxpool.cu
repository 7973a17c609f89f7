#include "nn/backend/cuda/kernels/cell.cuh"

struct alignas(PACK) Winners {
    uint8_t taps[PACK];
};

template <typename T>
static __global__ void maxpool(Attributes window, Shape in, Rows<T> x, Shape out, Rows<T> y, Rows<uint8_t> winner) {
    Cell cell;
    if (!find_cell(out, &cell))
        return;
    int top = cell.y * window.stride - window.pad, left = cell.x * window.stride - window.pad;
    int first_row = GREATER(top, 0), first_column = GREATER(left, 0);
    int end_row = LESSER(top + window.size, in.height), end_column = LESSER(left + window.size, in.width);
    Values best;
    int taps[PACK];
    FOR_PACK(i) {
        best[i] = -INFINITY;
        taps[i] = (first_row - top) * window.size + first_column - left;
    }
    for (int row = first_row; row < end_row; row++) {
#pragma unroll 5
        for (int column = first_column; column < end_column; column++) {
            Values values = x.load(row_at(in, cell.image, row, column), cell.channel);
            FOR_PACK(i) {
                taps[i] = values[i] > best[i] ? (row - top) * window.size + column - left : taps[i];
                best[i] = values[i] > best[i] ? values[i] : best[i];
            }
        }
    }
    y.store(cell.row, cell.channel, best);
    Winners winners;
    FOR_PACK(i) winners.taps[i] = (uint8_t)taps[i];
    if (winner.data)
        *(Winners *)winner.at(cell.row, cell.channel) = winners;
}

// Each input gathers from the windows that hold it, so nothing is added atomically.
template <typename T>
static __global__ void maxpool_gradient(Attributes window, Shape out, Rows<T> dy, Rows<uint8_t> winner, Shape in,
                                        Rows<T> dx) {
    Cell cell;
    if (!find_cell(in, &cell))
        return;
    int y = cell.y + window.pad, x = cell.x + window.pad;
    int first_row = GREATER(y - window.size + window.stride, 0) / window.stride;
    int first_column = GREATER(x - window.size + window.stride, 0) / window.stride;
    int end_row = LESSER(y / window.stride + 1, out.height), end_column = LESSER(x / window.stride + 1, out.width);
    Values sum = {};
    for (int row = first_row; row < end_row; row++) {
#pragma unroll 5
        for (int column = first_column; column < end_column; column++) {
            size_t place = row_at(out, cell.image, row, column);
            int tap = (y - row * window.stride) * window.size + x - column * window.stride;
            Winners winners = *(const Winners *)winner.at(place, cell.channel);
            Values values = dy.load(place, cell.channel);
            FOR_PACK(i) sum[i] += winners.taps[i] == tap ? values[i] : 0;
        }
    }
    dx.store(cell.row, cell.channel, sum);
}

static void launch_maxpool(const Launch *launch, const Call *call) {
    View x = call->inputs[0], y = call->outputs[0], winner = call->output_count > 1 ? call->outputs[1] : View{};
    with_type(x.type, [&](auto value) {
        using T = decltype(value);
        start(launch, maxpool<T>, blocks_for(y.shape), THREADS, call->attributes, x.shape, rows_of<T>(x), y.shape,
              rows_of<T>(y), rows_of<uint8_t>(winner));
    });
}

static void launch_gradient(const Launch *launch, const Call *call) {
    View dy = call->inputs[0], dx = call->outputs[0];
    with_type(dy.type, [&](auto value) {
        using T = decltype(value);
        start(launch, maxpool_gradient<T>, blocks_for(dx.shape), THREADS, call->attributes, dy.shape, rows_of<T>(dy),
              rows_of<uint8_t>(call->inputs[1]), dx.shape, rows_of<T>(dx));
    });
}

const Kernel kernel_maxpool = {launch_maxpool, NULL};
const Kernel kernel_maxpool_gradient = {launch_gradient, NULL};
