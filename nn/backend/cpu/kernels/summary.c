// Between a map and its summary. One thread takes each sum whole.
#include "nn/backend/cpu/kernels/kernels.h"

#include "nn/math/summary.h"

enum { VECTORS = 4, BLOCK = VECTORS * LANES }; // channels that are summed side by side

FORMULA void reduce_block(Type type, const Call *call, size_t image, int place, int first) {
    const View x = call->inputs[0], factor = call->inputs[1], *summary = &call->outputs[0];
    Region region = summary_region(call->attributes, x.shape, place);
    Real sums[VECTORS] = {0};
    size_t row = view_row_at(&x, image, 0, region.first);
    for (int pixel = 0; pixel < region.count; pixel++, row += region.step)
        UNROLLED (i, VECTORS) {
            int channel = first + i * LANES;
            if (channel < x.shape.channels)
                sums[i] += row_load(type, &x, row, channel) *
                           (call->input_count > 1 ? row_load(type, &factor, row, channel) : real_of(1));
        }
    UNROLLED (i, VECTORS)
        if (first + i * LANES < x.shape.channels)
            row_store(type, summary, view_row_at(summary, image, 0, place), first + i * LANES, sums[i] * region.scale);
}

static void reduce(const Call *call, const Workspace *work) {
    (void)work;
    Shape shape = call->outputs[0].shape;
#pragma omp parallel for collapse(3)
    for (int image = 0; image < shape.batch; image++)
        for (int first = 0; first < shape.channels; first += BLOCK)
            for (int place = 0; place < shape.width; place++)
                if (call->outputs[0].type == TYPE_BF16)
                    reduce_block(TYPE_BF16, call, image, place, first);
                else
                    reduce_block(TYPE_F32, call, image, place, first);
}

FORMULA void broadcast_line(Type type, const Call *call, size_t image, int y) {
    const View summary = call->inputs[0], factor = call->inputs[1], map = call->outputs[0];
    size_t strip = view_row_at(&summary, image, 0, 0), row = view_row_at(&map, image, y, 0);
    bool multiplies = call->input_count > 1;
    for (int x = 0; x < map.shape.width; x++, row++) {
        Holders holders = summary_holders(call->attributes, map.shape, y, x);
        for (int channel = 0; channel < map.shape.channels; channel += LANES) {
            Real value = holders.scales[0] * row_load(type, &summary, strip + holders.places[0], channel);
            if (holders.count > 1)
                value += holders.scales[1] * row_load(type, &summary, strip + holders.places[1], channel);
            row_store(type, &map, row, channel, multiplies ? value * row_load(type, &factor, row, channel) : value);
        }
    }
}

static void broadcast(const Call *call, const Workspace *work) {
    (void)work;
    const View *map = &call->outputs[0];
#pragma omp parallel for
    for (int line = 0; line < map->shape.batch * map->shape.height; line++)
        if (map->type == TYPE_BF16)
            broadcast_line(TYPE_BF16, call, line / map->shape.height, line % map->shape.height);
        else
            broadcast_line(TYPE_F32, call, line / map->shape.height, line % map->shape.height);
}

const Kernel KERNEL(reduce) = {reduce, NULL}, KERNEL(broadcast) = {broadcast, NULL};
