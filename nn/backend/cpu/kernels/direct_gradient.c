// Our own weight gradient. It sums over pixels, so in bf16 a word holds the same pixel of two images. A thread copies
// a band of x and of dy into planes, each one vector of channels wide; a column is one plane of x under one tap.
#include "nn/backend/cpu/kernels/direct.h"

enum { TILE_FILTERS = LANES == 16 ? 8 : 4, TILE_COLUMNS = 3, BAND_BYTES = 40 << 10, FEWEST_BAND_POINTS = 128 };

typedef struct {
    Plan plan;
    Sweep sweep;
    int images;                  // in a word
    size_t lines, band_lines;    // of the grid, with each `images` images counted once
    int x_planes, dy_planes;     // in all
    int line_parts, plane_parts; // parts with different lines have sums of their own, which are added at the end
    size_t sums_size;
    size_t x_plane_size, dy_plane_size, tiles_at, part_size; // a part's scratch: x, dy, windows' offsets and tiles
} GradientPlan;

// What is still to be prefetched of the next band, in the first image of a word.
typedef struct {
    const char *at, *end;
    size_t partner; // bytes from there to the second image
} Ahead;

typedef struct {
    const char *dy;
    const uint32_t *offsets; // of each point's window, in a plane of x
    size_t count, dy_plane_size, filter_size;
    int filters;
    // Between bands the sums lie tile after tile. Striding through them in the gradient's order would lead the
    // processor's prefetcher into another thread's.
    Real *tile;
    bool first, last;
    Ahead ahead[2]; // x and dy
} Band;

typedef struct {
    const char *x;
    float *sums;  // the first filter's
    int channels; // may be more than a vector's
} Column;

// In cycles, roughly.
static double split_cost(const GradientPlan *plan, int line_parts, int plane_parts) {
    const Sweep *sweep = &plan->sweep;
    size_t points = DIVIDE_UP(plan->lines, line_parts) * sweep->width, planes = DIVIDE_UP(plan->x_planes, plane_parts);
    size_t tile_vectors = planes * sweep->window * sweep->window * sweep->target.shape.channels;
    size_t copied = plan->dy_planes + planes * sweep->source_step * sweep->source_step;
    return (double)points * ((double)tile_vectors / 2 + 6 * (double)copied) +
           (line_parts > 1 ? 12 : 0) * (double)tile_vectors;
}

// An odd number of cache lines, so that the planes of one pixel fall in different sets of the cache.
static size_t plane_size(size_t pixels) {
    return (DIVIDE_UP(pixels * VECTOR, CACHE_LINE) | 1) * CACHE_LINE;
}

// A pointwise layer does not mind where an image's lines end, and long ones are quicker to copy.
static Sweep sweep_in_long_lines(Call call) {
    Shape *dy = &call.inputs[0].shape, *x = &call.inputs[1].shape;
    if (call.attributes.size == 1 && call.attributes.stride == 1 && call.attributes.pad == 0) {
        int joined = GREATER(1, FEWEST_BAND_POINTS / x->width);
        while (x->height % joined)
            joined--;
        dy->height = x->height /= joined;
        dy->width = x->width *= joined;
    }
    return sweep_of(&call);
}

Plan *KERNEL(direct_gradient_plan)(const Call *call, const Workspace *work) {
    GradientPlan *plan = NEW(GradientPlan, 1);
    const Sweep *sweep = &plan->sweep;
    plan->sweep = sweep_in_long_lines(*call);
    plan->images = values_in_word(sweep->source.type);
    plan->lines = (size_t)DIVIDE_UP(sweep->source.shape.batch, plan->images) * sweep->height;
    plan->x_planes = DIVIDE_UP(sweep->source.shape.channels, LANES);
    plan->dy_planes = DIVIDE_UP(sweep->target.shape.channels, LANES);
    plan->line_parts = plan->plane_parts = 1;
    for (int line_parts = 1; line_parts <= work->threads && (size_t)line_parts <= plan->lines; line_parts++) {
        int plane_parts = GREATER(1, LESSER(work->threads / line_parts, plan->x_planes));
        if (split_cost(plan, line_parts, plane_parts) < split_cost(plan, plan->line_parts, plan->plane_parts)) {
            plan->line_parts = line_parts;
            plan->plane_parts = plane_parts;
        }
    }
    size_t planes = DIVIDE_UP(plan->x_planes, plan->plane_parts);
    size_t fitting = BAND_BYTES / VECTOR / (plan->dy_planes + planes * sweep->source_step * sweep->source_step);
    plan->band_lines = DIVIDE_UP(GREATER(fitting, FEWEST_BAND_POINTS), sweep->width);
    size_t points = plan->band_lines * sweep->width;
    plan->x_plane_size = plane_size(most_padded_lines(sweep, plan->band_lines) * padded_width(sweep));
    plan->dy_plane_size = plane_size(points);
    plan->tiles_at =
        planes * plan->x_plane_size + plan->dy_planes * plan->dy_plane_size + whole_lines(points * sizeof(uint32_t));
    size_t tile_vectors = planes * sweep->window * sweep->window * ROUND_UP(sweep->target.shape.channels, TILE_FILTERS);
    plan->part_size = plan->tiles_at + tile_vectors * VECTOR + THREAD_GAP;
    if (plan->line_parts > 1)
        plan->sums_size = whole_lines(sweep_filter_size(sweep) * sweep->target.shape.channels * sizeof(float));
    size_t size = plan->line_parts * (plan->sums_size + plan->plane_parts * plan->part_size);
    plan->plan = (Plan){call, GREATER(size, KERNEL(sum_rows_scratch_size)(&sweep->target, work)), 0};
    return &plan->plan;
}

#ifdef __AVX512BF16__
// Fills one plane, or two from whole cache lines. A `partner` of 0 stands for an image of zeros.
FORMULA void spread_pairs(int planes, const char *line, size_t partner, size_t step, size_t count, int channels,
                          char *target, size_t size) {
    Words low = (Words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001 + (2 * LANES << 16);
    __mmask32 mask = UINT32_MAX >> GREATER(2 * LANES - channels, 0), masks[] = {mask, partner ? mask : 0};
#pragma GCC unroll 2
    for (size_t x = 0; x < count; x++, line += step, target += VECTOR) {
        __m512i values[2];
        UNROLLED (i, 2)
            values[i] = planes == 2 ? _mm512_maskz_loadu_epi16(masks[i], line + i * partner)
                                    : _mm512_castsi256_si512(_mm256_maskz_loadu_epi16(masks[i], line + i * partner));
        UNROLLED (i, planes)
            *(__m512i *)(target + i * size) =
                _mm512_permutex2var_epi16(values[0], (__m512i)(low + i * LANES * 0x10001), values[1]);
    }
}
#endif

// Copies `count` pixels of a line into the planes. In bf16, `pair` stands for two neighbours in the batch, which the
// same thread has most likely just written.
static void spread(const View *view, size_t pair, int y, size_t count, char *planes, size_t size) {
    size_t step = view->stride * type_size(view->type), image = pair * values_in_word(view->type);
    const char *line = view_row(view, view_row_at(view, image, y, 0));
    int channels = view->shape.channels;
#ifdef __AVX512BF16__
    if (view->type == TYPE_BF16) {
        size_t partner = image + 1 < (size_t)view->shape.batch ? view_row_at(view, 1, 0, 0) * step : 0;
        for (; channels > LANES; channels -= 2 * LANES, line += VECTOR, planes += 2 * size)
            spread_pairs(2, line, partner, step, count, channels, planes, size);
        if (channels > 0)
            spread_pairs(1, line, partner, step, count, channels, planes, size);
        return;
    }
#endif
    for (; channels > 0; channels -= LANES, line += VECTOR, planes += size)
        for (size_t x = 0; x < count; x++)
            ((Real *)planes)[x] = floats_load((const float *)(line + x * step), channels);
}

static void copy_x(const GradientPlan *plan, const View *x, Range lines, char *planes) {
    const Sweep *sweep = &plan->sweep;
    size_t width = padded_width(sweep), left = LESSER((size_t)sweep->pad, width);
    for (size_t line = lines.first; line < lines.end; line++, planes += width * VECTOR) {
        int y = (int)(line % padded_height(sweep)) - sweep->pad;
        size_t count = y >= 0 && y < x->shape.height ? LESSER((size_t)x->shape.width, width - left) : 0;
        for (int plane = 0; count < width && plane * LANES < x->shape.channels; plane++) {
            Real *pixels = (Real *)(planes + plane * plan->x_plane_size);
            for (size_t i = 0; i < width - count; i++)
                pixels[i < left ? i : i + count] = real_of(0);
        }
        if (count)
            spread(x, line / padded_height(sweep), y, count, planes + left * VECTOR, plan->x_plane_size);
    }
}

FORMULA void run_tile(Type type, int width, Band *band, const Column *columns, int filter) {
    Real sums[TILE_FILTERS][TILE_COLUMNS], *kept = band->tile;
    band->tile += (ptrdiff_t)TILE_FILTERS * width;
    const char *dy = band->dy + filter / LANES * band->dy_plane_size + (size_t)(filter % LANES) * WORD;
    UNROLLED (row, TILE_FILTERS)
        UNROLLED (i, width) {
            sums[row][i] = real_of(0);
            __builtin_prefetch(kept + row * width + i, 1);
        }
    for (int row = filter; band->last && row < LESSER(filter + TILE_FILTERS, band->filters); row++)
        UNROLLED (i, width)
            __builtin_prefetch(columns[i].sums + row * band->filter_size, 1);
    // A vector a point arrives while the multipliers work, where a burst would stall them.
    Ahead *ahead = &band->ahead[band->ahead[0].at >= band->ahead[0].end];
    const char *wanted = ahead->at < ahead->end ? ahead->at : band->dy;
    size_t partner = ahead->at < ahead->end ? ahead->partner : 0, pace = VECTOR / values_in_word(type);
    ahead->at += ahead->at < ahead->end ? band->count * pace : 0;
    for (size_t point = 0; point < band->count; point++, dy += VECTOR, wanted += pace) {
        UNROLLED (image, values_in_word(type))
            __builtin_prefetch(wanted + image * partner, 0, 2);
        Real x[TILE_COLUMNS];
        UNROLLED (i, width)
            x[i] = *(const Real *)(columns[i].x + band->offsets[point]);
        UNROLLED (row, TILE_FILTERS) {
            Real word = broadcast_word(dy + (size_t)row * WORD);
            UNROLLED (i, width)
                sums[row][i] = multiply_add(type, sums[row][i], x[i], word);
        }
    }
    if (!band->first)
        UNROLLED (i, TILE_FILTERS * width)
            sums[i / width][i % width] += kept[i];
    if (!band->last)
        UNROLLED (i, TILE_FILTERS * width)
            kept[i] = sums[i / width][i % width];
    else
        UNROLLED (row, TILE_FILTERS)
            UNROLLED (i, width)
                if (filter + row < band->filters)
                    floats_store(columns[i].sums + (filter + row) * band->filter_size, columns[i].channels,
                                 sums[row][i]);
}

FORMULA void run_columns_as(Type type, int width, Band *band, const Column *columns) {
    for (int filter = 0; filter < band->filters; filter += TILE_FILTERS) {
        if (width == 1)
            run_tile(type, 1, band, columns, filter);
        else if (width == 2)
            run_tile(type, 2, band, columns, filter);
        else
            run_tile(type, 3, band, columns, filter);
    }
}

static __attribute__((noinline)) void run_columns(Type type, int width, Band *band, const Column *columns) {
    if (DIRECT_TAKES_BF16 && type == TYPE_BF16)
        run_columns_as(TYPE_BF16, width, band, columns);
    else
        run_columns_as(TYPE_F32, width, band, columns);
}

// For the part of `view` under some lines of the grid, as far as their first image goes.
static Ahead ahead_of(const GradientPlan *plan, const View *view, Range lines) {
    size_t height = plan->sweep.height, top = lines.first % height,
           first = lines.first / height * plan->images * height + top;
    Range in_batch = {first, first + LESSER(lines.end - lines.first, height - top)};
    Prefetcher span = prefetcher_of(&plan->sweep, view, in_batch, 1);
    return (Ahead){span.at, span.end, view_row_at(view, 1, 0, 0) * view->stride * type_size(view->type)};
}

// `x` has only this part's channels, and `sums` starts at the first of them.
static void run_band(const GradientPlan *plan, const View *x, Range lines, Range next, bool first, float *sums,
                     char *scratch) {
    const Sweep *sweep = &plan->sweep;
    size_t planes = DIVIDE_UP(x->shape.channels, LANES), width = padded_width(sweep);
    char *dy = scratch + planes * plan->x_plane_size;
    uint32_t *offsets = (uint32_t *)(dy + plan->dy_planes * plan->dy_plane_size);
    Band band = {.dy = dy,
                 .offsets = offsets,
                 .dy_plane_size = plan->dy_plane_size,
                 .filter_size = sweep_filter_size(sweep),
                 .filters = sweep->target.shape.channels,
                 .tile = (Real *)(scratch + plan->tiles_at),
                 .ahead = {ahead_of(plan, x, next), ahead_of(plan, &sweep->target, next)},
                 .first = first,
                 .last = next.first == next.end};
    copy_x(plan, x, padded_lines(sweep, lines), scratch);
    for (size_t line = lines.first; line < lines.end; line++) {
        spread(&sweep->target, line / sweep->height, (int)(line % sweep->height), sweep->width,
               dy + band.count * VECTOR, plan->dy_plane_size);
        size_t corner = (padded_line(sweep, line) - padded_line(sweep, lines.first)) * width;
        uint32_t count = sweep->width, step = sweep->source_step;
#pragma omp simd
        for (uint32_t i = 0; i < count; i++)
            offsets[band.count + i] = ((uint32_t)corner + i * step) * VECTOR;
        band.count += count;
    }
    size_t window = sweep->window, taps = window * window, groups = DIVIDE_UP(planes * taps, TILE_COLUMNS);
    for (size_t group = 0; group < groups; group++) {
        Range range = range_part(planes * taps, group, groups);
        Column columns[TILE_COLUMNS] = {0};
        for (size_t i = range.first; i < range.end; i++) {
            size_t plane = i / taps, tap = i % taps;
            columns[i - range.first] = (Column){
                scratch + plane * plan->x_plane_size + (tap / window * width + tap % window) * VECTOR,
                sums + tap * sweep->source.shape.channels + plane * LANES, x->shape.channels - (int)plane * LANES};
        }
        run_columns(x->type, (int)(range.end - range.first), &band, columns);
    }
}

static void run_part(const GradientPlan *plan, const Workspace *work, int part) {
    int line_part = part / plan->plane_parts;
    Range lines = range_part(plan->lines, line_part, plan->line_parts);
    Range planes = range_part(plan->x_planes, part % plan->plane_parts, plan->plane_parts);
    View x = plan->sweep.source;
    x.data = (char *)x.data + planes.first * LANES * type_size(x.type);
    x.shape.channels = LESSER(x.shape.channels, (int)planes.end * LANES) - (int)planes.first * LANES;
    float *sums = plan->line_parts > 1 ? (float *)(work->scratch + line_part * plan->sums_size)
                                       : plan->plan.call->gradients[CONV_WEIGHT];
    char *scratch = work->scratch + plan->line_parts * plan->sums_size + part * plan->part_size;
    size_t bands = DIVIDE_UP(lines.end - lines.first, plan->band_lines);
    for (size_t band = 0; band < bands; band++)
        run_band(plan, &x, band_of(lines, 1, band, bands), band_of(lines, 1, band + 1, bands), band == 0,
                 sums + planes.first * LANES, scratch);
}

void KERNEL(direct_gradient_run)(const Plan *base, const Workspace *work) {
    const GradientPlan *plan = (const GradientPlan *)base;
    float *const *gradients = base->call->gradients;
    if (gradients[CONV_BIAS])
        KERNEL(sum_rows)(&plan->sweep.target, work, gradients[CONV_BIAS]);
    if (!gradients[CONV_WEIGHT])
        return;
#pragma omp parallel for
    for (int part = 0; part < plan->line_parts * plan->plane_parts; part++)
        run_part(plan, work, part);
    size_t count = sweep_filter_size(&plan->sweep) * plan->sweep.target.shape.channels;
    size_t step = plan->sums_size / sizeof(float);
    if (plan->line_parts > 1)
        KERNEL(sum_parts)(gradients[CONV_WEIGHT], (float *)work->scratch, count, plan->line_parts, step);
}
