// The sampling of a deformable convolution, with channels in the lanes. For dx, one thread owns a band of the map's
// rows and adds up the taps that land in it, in their own order, so the result does not depend on the threads.
#include "nn/backend/cpu/kernels/kernels.h"

#include "nn/math/sample.h"

#include <limits.h>

enum { MOST_TAPS = 15 * 15, BAND_HEIGHT = 8 };

// The taps of one output pixel.
typedef struct {
    int count;
    Landing landings[MOST_TAPS];
    float moves[2 * MOST_TAPS + LANES], masks[MOST_TAPS + LANES];
} Taps;

// The rows of the map in which the taps of one output line have their upper corners.
typedef struct {
    int top, bottom;
} Reach;

// Lines are counted through the whole batch.
FORMULA void read_taps(Type type, Attributes window, const View *offsets, int line, int x, Taps *taps) {
    size_t row = (size_t)line * offsets->shape.width + x;
    int y = line % offsets->shape.height, count = taps->count = window.size * window.size;
    float *moves = taps->moves;
    for (int i = 0; i < 2 * count; i += LANES)
        floats_store(moves + i, LANES, row_load(type, offsets, row, i));
    for (int i = 0; i < count; i += LANES)
        floats_store(taps->masks + i, LANES, real_sigmoid(row_load(type, offsets, row, 2 * count + i)));
    for (int i = 0, tap = 0; i < window.size; i++)
        for (int j = 0; j < window.size; j++, tap++)
            taps->landings[tap] = (Landing){sample_coordinate(window, y, i, moves[2 * (size_t)tap]),
                                            sample_coordinate(window, x, j, moves[2 * (size_t)tap + 1])};
}

// A corner outside the map reads the image's first pixel instead, and counts for nothing.
typedef struct {
    const char *pixels[CORNERS];
    float counts[CORNERS];
} Corners;

FORMULA Corners find_corners(Type type, const View *x, size_t image, Landing landing) {
    Corners corners;
    UNROLLED (i, CORNERS) {
        int pixel = corner_pixel(landing, i, x->shape);
        size_t row = view_row_at(x, image, 0, GREATER(pixel, 0));
        corners.pixels[i] = (const char *)x->data + row * x->stride * type_size(type);
        corners.counts[i] = pixel < 0 ? 0 : 1;
    }
    return corners;
}

FORMULA void sample_line(Type type, const Call *call, int line) {
    const View x = call->inputs[0], columns = call->outputs[0];
    int channels = x.shape.channels, image = line / columns.shape.height;
    Taps taps = {0};
    for (int column = 0; column < columns.shape.width; column++) {
        read_taps(type, call->attributes, &call->inputs[1], line, column, &taps);
        size_t target = ((size_t)line * columns.shape.width + column) * columns.stride;
        for (int tap = 0; tap < taps.count; tap++, target += channels) {
            Corners corners = find_corners(type, &x, image, taps.landings[tap]);
            UNROLLED (i, CORNERS)
                corners.counts[i] *= taps.masks[tap] * corner_weight(taps.landings[tap], i);
            for (int channel = 0; channel < channels; channel += LANES) {
                Real sum = {0};
                UNROLLED (i, CORNERS)
                    sum += corners.counts[i] * real_load(type, corners.pixels[i], channel, channels - channel);
                real_store(type, columns.data, target + channel, channels - channel, sum);
            }
        }
    }
}

static void sample(const Call *call, const Workspace *work) {
    (void)work;
    Shape shape = call->outputs[0].shape;
#pragma omp parallel for
    for (int line = 0; line < shape.batch * shape.height; line++)
        if (call->outputs[0].type == TYPE_BF16)
            sample_line(TYPE_BF16, call, line);
        else
            sample_line(TYPE_F32, call, line);
}

// Four lanes at a time, since a chain of additions as long as the vector would take longer than the sampling.
FORMULA float sum_lanes(Real x) {
    typedef float Four __attribute__((vector_size(16)));
    union {
        Real whole;
        Four parts[LANES / 4];
    } lanes = {x};
    Four sum = lanes.parts[0];
    UNROLLED (i, LANES / 4 - 1)
        sum += lanes.parts[i + 1];
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

FORMULA OffsetGradient tap_gradient(Type type, const View *x, size_t image, const void *dcolumn, Landing landing,
                                    float mask) {
    Corners corners = find_corners(type, x, image, landing);
    Real products[CORNERS] = {0};
    for (int channel = 0, left = x->shape.channels; left > 0; channel += LANES, left -= LANES) {
        Real dy = real_load(type, dcolumn, channel, left);
        UNROLLED (i, CORNERS)
            products[i] += dy * real_load(type, corners.pixels[i], channel, left);
    }
    UNROLLED (i, CORNERS)
        products[i] *= corners.counts[i];
    return offset_gradient(landing, mask, products);
}

FORMULA Reach write_offset_gradients(Type type, const Call *call, int line) {
    const View dcolumns = call->inputs[0], x = call->inputs[1], doffsets = call->outputs[0];
    Reach reach = {INT_MAX, INT_MIN};
    int image = line / doffsets.shape.height;
    Taps taps = {0};
    float sums[3 * MOST_TAPS + LANES] = {0};
    for (int column = 0; column < doffsets.shape.width; column++) {
        read_taps(type, call->attributes, &call->inputs[2], line, column, &taps);
        size_t row = (size_t)line * doffsets.shape.width + column;
        const char *dcolumn = view_row(&dcolumns, row);
        for (size_t tap = 0; tap < (size_t)taps.count; tap++, dcolumn += x.shape.channels * type_size(type)) {
            OffsetGradient gradient = tap_gradient(type, &x, image, dcolumn, taps.landings[tap], taps.masks[tap]);
            sums[2 * tap] = sum_lanes(gradient.down);
            sums[2 * tap + 1] = sum_lanes(gradient.right);
            sums[2 * (size_t)taps.count + tap] = sum_lanes(gradient.logit);
            reach =
                (Reach){LESSER(reach.top, taps.landings[tap].y.cell), GREATER(reach.bottom, taps.landings[tap].y.cell)};
        }
        for (int i = 0; i < doffsets.shape.channels; i += LANES)
            row_store(type, &doffsets, row, i, i < 3 * taps.count ? floats_load(sums + i, LANES) : real_of(0));
    }
    return reach;
}

// Some rows of one image's dx, in float32 and whole vectors.
typedef struct {
    View sums;
    int top;
} Band;

FORMULA void scatter_tap(Type type, const Band *band, const void *dcolumn, Landing landing, float mask) {
    landing.y.cell -= band->top;
    if (landing.y.cell < -1 || landing.y.cell >= band->sums.shape.height)
        return;
    UNROLLED (i, CORNERS) {
        int pixel = corner_pixel(landing, i, band->sums.shape);
        float weight = mask * corner_weight(landing, i);
        if (pixel < 0)
            continue;
        float *sums = (float *)band->sums.data + (size_t)pixel * band->sums.stride;
        for (int channel = 0, left = band->sums.shape.channels; left > 0; channel += LANES, left -= LANES)
            floats_store(sums + channel, LANES,
                         floats_load(sums + channel, LANES) + weight * real_load(type, dcolumn, channel, left));
    }
}

FORMULA void scatter_line(Type type, const Call *call, Band band, int line) {
    const View dcolumns = call->inputs[0];
    Taps taps = {0};
    for (int column = 0; column < dcolumns.shape.width; column++) {
        read_taps(type, call->attributes, &call->inputs[2], line, column, &taps);
        const char *dcolumn = view_row(&dcolumns, (size_t)line * dcolumns.shape.width + column);
        for (int tap = 0; tap < taps.count; tap++, dcolumn += band.sums.shape.channels * type_size(type))
            scatter_tap(type, &band, dcolumn, taps.landings[tap], taps.masks[tap]);
    }
}

static size_t band_size(Shape map) {
    return whole_lines((size_t)BAND_HEIGHT * map.width * ROUND_UP(map.channels, LANES) * sizeof(float));
}

static void write_band(const Call *call, const Reach *reaches, int image, int top, void *memory) {
    const View *dx = &call->outputs[1];
    Shape shape = {1, LESSER(BAND_HEIGHT, dx->shape.height - top), dx->shape.width, dx->shape.channels};
    Band band = {{memset(memory, 0, band_size(shape)), shape, ROUND_UP(shape.channels, LANES), TYPE_F32}, top};
    int lines = call->inputs[0].shape.height;
    for (int line = image * lines; line < (image + 1) * lines; line++) {
        if (reaches[line].bottom + 1 < top || reaches[line].top >= top + shape.height)
            continue;
        if (dx->type == TYPE_BF16)
            scatter_line(TYPE_BF16, call, band, line);
        else
            scatter_line(TYPE_F32, call, band, line);
    }
    size_t first = view_row_at(dx, image, top, 0), rows = shape_rows(shape);
    KERNEL(convert)(view_rows(dx, (Range){first, first + rows}), view_rows(&band.sums, (Range){0, rows}));
}

static void sample_gradient(const Call *call, const Workspace *work) {
    Shape out = call->inputs[0].shape, map = call->inputs[1].shape;
    Reach *reaches = (Reach *)(work->scratch + work->threads * band_size(map));
#pragma omp parallel for
    for (int line = 0; line < out.batch * out.height; line++)
        reaches[line] = call->inputs[0].type == TYPE_BF16 ? write_offset_gradients(TYPE_BF16, call, line)
                                                          : write_offset_gradients(TYPE_F32, call, line);
    if (call->output_count == 1)
        return;
    size_t bands = DIVIDE_UP(map.height, BAND_HEIGHT);
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++) {
        Range range = range_part(map.batch * bands, part, work->threads);
        for (size_t i = range.first; i < range.end; i++)
            write_band(call, reaches, (int)(i / bands), (int)(i % bands) * BAND_HEIGHT,
                       work->scratch + part * band_size(map));
    }
}

static size_t gradient_scratch_size(const Call *call, const Workspace *work) {
    Shape out = call->inputs[0].shape;
    return work->threads * band_size(call->inputs[1].shape) + sizeof(Reach) * out.batch * out.height;
}

const Kernel KERNEL(sample) = {sample, NULL}, KERNEL(sample_gradient) = {sample_gradient, gradient_scratch_size};
