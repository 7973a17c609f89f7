// Between a map and its summary.
#include "nn/backend/cuda/kernels/cell.cuh"
#include "nn/math/summary.h"

enum { ACROSS = 8, DEEP = THREADS / ACROSS, WIDTH = ACROSS * PACK };

// A block takes WIDTH channels of one region, and adds them up in a fixed order.
template <typename T>
static __global__ void reduce(Attributes kind, Shape map, Rows<T> x, Rows<T> factor, int places, Rows<T> summary) {
    __shared__ float parts[DEEP][WIDTH];
    int depth = (int)threadIdx.x / ACROSS, offset = (int)threadIdx.x % ACROSS * PACK;
    int channel = (int)blockIdx.y * WIDTH + offset;
    Region region = summary_region(kind, map, (int)blockIdx.x % places);
    size_t first = row_at(map, (int)blockIdx.x / places, 0, region.first);
    int count = channel < map.channels ? region.count : 0;
    Values sum = {};
#pragma unroll 4
    for (int pixel = depth; pixel < count; pixel += DEEP) {
        Values values = x.load(first + pixel * region.step, channel);
        if (factor.data) {
            Values factors = factor.load(first + pixel * region.step, channel);
            FOR_PACK(i) values[i] *= factors[i];
        }
        sum += values;
    }
    FOR_PACK(i) parts[depth][offset + i] = sum[i];
    __syncthreads();
    if (depth || channel >= map.channels)
        return;
    for (int other = 1; other < DEEP; other++)
        FOR_PACK(i) sum[i] += parts[other][offset + i];
    FOR_PACK(i) sum[i] *= region.scale;
    summary.store(blockIdx.x, channel, sum);
}

template <typename T>
static __global__ void broadcast(Attributes kind, Shape map, Rows<T> summary, Rows<T> factor, int places, Rows<T> y) {
    Cell cell;
    if (!find_cell(map, &cell))
        return;
    Holders holders = summary_holders(kind, map, cell.y, cell.x);
    Values sum = {};
#pragma unroll
    for (int which = 0; which < 2; which++) {
        if (which == holders.count)
            break;
        Values values = summary.load(cell.image * places + holders.places[which], cell.channel);
        FOR_PACK(i) sum[i] += holders.scales[which] * values[i];
    }
    if (factor.data) {
        Values factors = factor.load(cell.row, cell.channel);
        FOR_PACK(i) sum[i] *= factors[i];
    }
    y.store(cell.row, cell.channel, sum);
}

static void launch_either(const Launch *launch, const Call *call) {
    bool reduces = call->kind == OP_REDUCE;
    View source = call->inputs[0], factor = call->input_count > 1 ? call->inputs[1] : View{}, target = call->outputs[0];
    Shape map = reduces ? source.shape : target.shape, summary = reduces ? target.shape : source.shape;
    dim3 blocks = reduces ? dim3((unsigned)shape_rows(summary), DIVIDE_UP(map.channels, (int)WIDTH)) : blocks_for(map);
    with_type(source.type, [&](auto value) {
        using T = decltype(value);
        start(launch, reduces ? reduce<T> : broadcast<T>, blocks, THREADS, call->attributes, map, rows_of<T>(source),
              rows_of<T>(factor), summary.width, rows_of<T>(target));
    });
}

const Kernel kernel_reduce = {launch_either, NULL};
const Kernel kernel_broadcast = {launch_either, NULL};
