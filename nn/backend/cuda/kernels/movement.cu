// Kernels that only move, convert or add values.
#include "nn/backend/cuda/kernels/cell.cuh"

template <typename T>
static DEVICE void gather_block(const uint8_t *pixels, Shape in, int side, Cell cell, int first, Rows<T> y) {
    const uint8_t *corner = pixels + 3 * row_at(in, cell.image, cell.y * side, cell.x * side);
    Values values;
    FOR_PACK(i) {
        int line = (first + i) / (3 * side), byte = (first + i) % (3 * side);
        values[i] = line < side ? (float)corner[line * in.width * 3 + byte] * (1.0f / 255) : 0;
    }
    y.store(cell.row, first, values);
}

template <typename T>
static __global__ void read_pixels(const uint8_t *pixels, Shape in, int side, Shape out, Rows<T> y) {
    Cell cell;
    if (!find_cell(out, &cell))
        return;
    if (side == 2) // as a constant, it spares the stem's input its divisions
        gather_block(pixels, in, 2, cell, cell.channel, y);
    else
        gather_block(pixels, in, side, cell, cell.channel, y);
}

static void launch_pixels(const Launch *launch, const Call *call) {
    View x = call->inputs[0], y = call->outputs[0];
    with_type(y.type, [&](auto value) {
        using T = decltype(value);
        start(launch, read_pixels<T>, blocks_for(y.shape), THREADS, (const uint8_t *)x.data, x.shape,
              call->attributes.stride, y.shape, rows_of<T>(y));
    });
}

template <typename T> struct Terms {
    Rows<T> rows[MOST_OPERANDS];
    int count;
};

template <typename T> static __global__ void add(Terms<T> terms, Shape shape, Rows<T> y) {
    Cell cell;
    if (!find_cell(shape, &cell))
        return;
    Values sum = terms.count ? terms.rows[0].load(cell.row, cell.channel) : Values{};
#pragma unroll
    for (int i = 1; i < MOST_OPERANDS; i++)
        if (i < terms.count)
            sum += terms.rows[i].load(cell.row, cell.channel);
    y.store(cell.row, cell.channel, sum);
}

static void launch_add(const Launch *launch, const Call *call) {
    View y = call->outputs[0];
    with_type(y.type, [&](auto value) {
        using T = decltype(value);
        Terms<T> terms = {{}, call->input_count};
        for (int i = 0; i < terms.count; i++)
            terms.rows[i] = rows_of<T>(call->inputs[i]);
        start(launch, add<T>, blocks_for(y.shape), THREADS, terms, y.shape, rows_of<T>(y));
    });
}

// A thread for each pack of the small map, in both directions.
template <typename T, bool GRADIENT>
static __global__ void upsample(Shape small_shape, Rows<T> small, Shape large_shape, Rows<T> large, int factor) {
    Cell cell;
    if (!find_cell(small_shape, &cell))
        return;
    Values values = GRADIENT ? Values{} : small.load(cell.row, cell.channel);
    for (int y = cell.y * factor; y < (cell.y + 1) * factor; y++) {
#pragma unroll 2
        for (int x = cell.x * factor; x < (cell.x + 1) * factor; x++) {
            if (GRADIENT)
                values += large.load(row_at(large_shape, cell.image, y, x), cell.channel);
            else
                large.store(row_at(large_shape, cell.image, y, x), cell.channel, values);
        }
    }
    if (GRADIENT)
        small.store(cell.row, cell.channel, values);
}

template <bool GRADIENT> static void launch_upsample(const Launch *launch, const Call *call) {
    View small = GRADIENT ? call->outputs[0] : call->inputs[0], large = GRADIENT ? call->inputs[0] : call->outputs[0];
    with_type(small.type, [&](auto value) {
        using T = decltype(value);
        start(launch, upsample<T, GRADIENT>, blocks_for(small.shape), THREADS, small.shape, rows_of<T>(small),
              large.shape, rows_of<T>(large), call->attributes.stride);
    });
}

template <typename From, typename To> static __global__ void convert(Rows<From> source, Rows<To> target, size_t packs) {
    if (item_index() < packs)
        target.store(item_index(), 0, source.load(item_index(), 0));
}

template <typename From, typename To>
static void launch_convert(const Launch *launch, From *source, To *target, size_t count) {
    start(launch, convert<From, To>, blocks_for(count / PACK), THREADS, Rows<From>{source, PACK},
          Rows<To>{target, PACK}, count / PACK);
}

void launch_narrow(const Launch *launch, const float *source, void *target, size_t count) {
    with_type(launch->precision,
              [&](auto value) { launch_convert(launch, (float *)source, (decltype(value) *)target, count); });
}

void launch_widen(const Launch *launch, const void *source, float *target, size_t count) {
    with_type(launch->precision, [&](auto value) { launch_convert(launch, (decltype(value) *)source, target, count); });
}

const Kernel kernel_pixels = {launch_pixels, NULL};
const Kernel kernel_add = {launch_add, NULL};
const Kernel kernel_upsample = {launch_upsample<false>, NULL};
const Kernel kernel_upsample_gradient = {launch_upsample<true>, NULL};
