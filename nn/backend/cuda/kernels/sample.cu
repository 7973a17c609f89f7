// The sampling of a deformable convolution. For dx, each tap enters a list at the cell where it lands, the lists are
// sorted, and each pixel gathers from the four around it. No value is added atomically, so every run gives the same.
#include "nn/backend/cuda/kernels/cell.cuh"
#include "nn/math/sample.h"

enum { TEAM = 8 }; // threads that share a tap's channels

// Taps are numbered through the whole batch, pixel by pixel.
struct Tap {
    unsigned row; // of the output
    int image, index;
    Landing landing;
    float mask;
};

template <typename T> struct Sampling {
    Attributes window;
    Shape map, out; // `out` is the offsets'
    Rows<T> x, offsets, columns;

    __host__ __device__ int taps() const { return window.size * window.size; }
    __host__ __device__ size_t count() const { return (size_t)out.batch * out.height * out.width * taps(); }

    DEVICE Tap tap(unsigned number) const {
        unsigned row = number / taps(), line = row / out.width;
        int index = (int)(number - row * taps());
        const T *own = offsets.at(row, 0);
        Landing landing = {
            sample_coordinate(window, (int)(line % out.height), index / window.size, (float)own[2 * index]),
            sample_coordinate(window, (int)(row % out.width), index % window.size, (float)own[2 * index + 1])};
        return {row, (int)(line / out.height), index, landing, real_sigmoid((float)own[2 * taps() + index])};
    }

    DEVICE Values corner(const Tap &tap, int which, int channel) const {
        int pixel = corner_pixel(tap.landing, which, map);
        return pixel < 0 ? Values{} : x.load(row_at(map, tap.image, 0, pixel), channel);
    }
};

template <typename T> static Sampling<T> sampling_of(Attributes window, View x, View offsets, View columns) {
    return {window, x.shape, offsets.shape, rows_of<T>(x), rows_of<T>(offsets), rows_of<T>(columns)};
}

static DEVICE int first_channel() {
    return (int)threadIdx.x % TEAM * PACK;
}

template <typename T> static __global__ void sample(Sampling<T> sampling) {
    if (item_index() / TEAM >= sampling.count())
        return;
    Tap tap = sampling.tap((unsigned)(item_index() / TEAM));
    for (int channel = first_channel(); channel < sampling.map.channels; channel += TEAM * PACK) {
        Values sum = {};
#pragma unroll
        for (int which = 0; which < CORNERS; which++) {
            Values values = sampling.corner(tap, which, channel);
            FOR_PACK(i) sum[i] += tap.mask * corner_weight(tap.landing, which) * values[i];
        }
        sampling.columns.store(tap.row, tap.index * sampling.map.channels + channel, sum);
    }
}

static void launch_sample(const Launch *launch, const Call *call) {
    with_type(call->inputs[0].type, [&](auto value) {
        using T = decltype(value);
        Sampling<T> sampling = sampling_of<T>(call->attributes, call->inputs[0], call->inputs[1], call->outputs[0]);
        start(launch, sample<T>, blocks_for(sampling.count() * TEAM), THREADS, sampling);
    });
}

// A link is a tap's number plus one, or zero at a list's end.
struct alignas(16) Entry {
    unsigned next;
    float down, right, mask;
};

// There is a list for each place of an upper left corner that leaves any corner inside: from -1 on, both ways.
struct Lists {
    unsigned *heads;
    Entry *entries;

    DEVICE unsigned *head(Shape map, int image, int y, int x) const {
        return heads + ((size_t)image * (map.height + 1) + y + 1) * (map.width + 1) + x + 1;
    }
};

static size_t list_count(Shape map) {
    return (size_t)map.batch * (map.height + 1) * (map.width + 1);
}

template <typename T> static DEVICE void store_one(T *target, float value) {
    T pair[2];
    convert_pair(value, value, pair);
    *target = pair[0];
}

static DEVICE void enter(const Lists &lists, Shape map, const Tap &tap, unsigned number) {
    Coordinate y = tap.landing.y, x = tap.landing.x;
    if (y.cell >= -1 && y.cell < map.height && x.cell >= -1 && x.cell < map.width)
        lists.entries[number] = {atomicExch(lists.head(map, tap.image, y.cell, x.cell), number + 1), y.fraction,
                                 x.fraction, tap.mask};
}

// Teams past the end repeat the last tap, so that whole warps take part in the shuffles.
template <typename T> static __global__ void offset_gradients(Sampling<T> sampling, Rows<T> doffsets, Lists lists) {
    unsigned number = (unsigned)LESSER(item_index() / TEAM, sampling.count() - 1);
    Tap tap = sampling.tap(number);
    float products[CORNERS] = {};
    for (int channel = first_channel(); channel < sampling.map.channels; channel += TEAM * PACK) {
        Values dy = sampling.columns.load(tap.row, tap.index * sampling.map.channels + channel);
#pragma unroll
        for (int which = 0; which < CORNERS; which++) {
            Values values = sampling.corner(tap, which, channel);
            FOR_PACK(i) products[which] += dy[i] * values[i];
        }
    }
    OffsetGradient gradient = offset_gradient(tap.landing, tap.mask, products);
    for (int distance = TEAM / 2; distance; distance /= 2) {
        gradient.down += __shfl_xor_sync(~0U, gradient.down, distance);
        gradient.right += __shfl_xor_sync(~0U, gradient.right, distance);
        gradient.logit += __shfl_xor_sync(~0U, gradient.logit, distance);
    }
    if (item_index() != (size_t)number * TEAM)
        return;
    T *own = doffsets.at(tap.row, 0);
    store_one(own + 2 * tap.index, gradient.down);
    store_one(own + 2 * tap.index + 1, gradient.right);
    store_one(own + 2 * sampling.taps() + tap.index, gradient.logit);
    for (int padding = 3 * sampling.taps() + tap.index; padding < sampling.out.channels; padding += sampling.taps())
        store_one(own + padding, 0);
    if (lists.heads)
        enter(lists, sampling.map, tap, number);
}

// Taps arrive roughly in order, so a list is roughly backwards, and most insertions are at the front.
static __global__ void sort_lists(Lists lists, size_t count) {
    if (item_index() >= count)
        return;
    unsigned *head = lists.heads + item_index(), link = *head;
    for (*head = 0; link;) {
        unsigned *place = head, following = lists.entries[link - 1].next;
        while (*place && *place < link)
            place = &lists.entries[*place - 1].next;
        lists.entries[link - 1].next = *place;
        *place = link;
        link = following;
    }
}

template <typename T> static __global__ void gather_taps(Sampling<T> sampling, Lists lists, Rows<T> dx) {
    Cell cell;
    if (!find_cell(sampling.map, &cell))
        return;
    Values sum = {};
    unsigned taps = sampling.taps();
#pragma unroll
    for (int which = 0; which < CORNERS; which++)
        for (unsigned link = *lists.head(sampling.map, cell.image, cell.y - which / 2, cell.x - which % 2); link;) {
            Entry entry = lists.entries[link - 1];
            Values dy = sampling.columns.load((link - 1) / taps,
                                              (int)((link - 1) % taps) * sampling.map.channels + cell.channel);
            float weight = entry.mask * corner_weight({{0, entry.down}, {0, entry.right}}, which);
            FOR_PACK(i) sum[i] += weight * dy[i];
            link = entry.next;
        }
    dx.store(cell.row, cell.channel, sum);
}

static void launch_gradient(const Launch *launch, const Call *call) {
    Lists lists = {call->output_count > 1 ? (unsigned *)launch->zeroed : NULL, (Entry *)launch->scratch};
    Shape map = call->inputs[1].shape;
    with_type(call->inputs[0].type, [&](auto value) {
        using T = decltype(value);
        Sampling<T> sampling = sampling_of<T>(call->attributes, call->inputs[1], call->inputs[2], call->inputs[0]);
        start(launch, offset_gradients<T>, blocks_for(sampling.count() * TEAM), THREADS, sampling,
              rows_of<T>(call->outputs[0]), lists);
        if (!lists.heads)
            return;
        start(launch, sort_lists, blocks_for(list_count(map)), THREADS, lists, list_count(map));
        start(launch, gather_taps<T>, blocks_for(map), THREADS, sampling, lists, rows_of<T>(call->outputs[1]));
    });
}

static Needs gradient_needs(const Context *, const Call *call) {
    size_t taps = shape_rows(call->inputs[0].shape) * call->attributes.size * call->attributes.size;
    return {list_count(call->inputs[1].shape) * sizeof(unsigned), taps * sizeof(Entry)};
}

const Kernel kernel_sample = {launch_sample, NULL};
const Kernel kernel_sample_gradient = {launch_gradient, gradient_needs};
