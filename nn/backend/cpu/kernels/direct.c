// Our own convolution and input gradient. A thread takes a band of grid points at a time, copies the lines that they
// read with the padding written out (a 1x1 reads in place), and runs each panel of filters over it.
#include "nn/backend/cpu/kernels/direct_plan.h"

enum { BAND_BYTES = 96 << 10, FEWEST_BAND_LINES = 6, FEWEST_BAND_POINTS = 96, MOST_BAND_POINTS = 1536 };

static bool reads_in_place(const Sweep *sweep) {
    Shape shape = sweep->source.shape;
    return sweep->window == 1 && sweep->pad == 0 && shape.channels % values_in_word(sweep->source.type) == 0 &&
           padded_width(sweep) <= shape.width && padded_height(sweep) <= shape.height;
}

static Plan *plan_call(const Call *call, const Workspace *work) {
    Type type = call->inputs[0].type;
    if ((type == TYPE_BF16 && !DIRECT_TAKES_BF16) || (type == TYPE_U8 && !DIRECT_TAKES_U8))
        return NULL;
    if (call->kind == OP_CONV_WEIGHT_GRADIENT)
        return KERNEL(direct_gradient_plan)(call, work);
    DirectPlan *plan = NEW(DirectPlan, 1);
    const Sweep *sweep = &plan->sweep;
    plan->sweep = sweep_of(call);
    plan->in_place = reads_in_place(sweep);
    plan->words = DIVIDE_UP(sweep->source.shape.channels, values_in_word(sweep->source.type));
    plan->vectors = DIVIDE_UP(sweep->target.shape.channels, LANES);
    plan->panels = DIVIDE_UP(plan->vectors, MOST_VECTORS);
    plan->panel_parts = 1;
    for (int parts = 2; parts <= work->threads; parts++)
        if (work->threads % parts == 0 && plan->panels % parts == 0 &&
            sweep->points * plan->panel_parts / work->threads < (size_t)sweep->target.shape.channels / parts * 2)
            plan->panel_parts = parts;
    size_t pixel_size = (size_t)plan->words * WORD,
           fitting = BAND_BYTES / pixel_size / sweep->source_step / sweep->source_step;
    // Whole lines are copied, so a band of few would mostly copy what its neighbours do.
    size_t fewest = plan->in_place ? FEWEST_BAND_POINTS : GREATER(FEWEST_BAND_POINTS, FEWEST_BAND_LINES * sweep->width);
    plan->band_points = ROUND_UP(GREATER(LESSER(fitting, MOST_BAND_POINTS), fewest), TILE_SUMS);
    size_t lines = plan->in_place ? 0 : most_padded_lines(sweep, plan->band_points / sweep->width + 2);
    plan->lines_size = whole_lines(lines * padded_width(sweep) * pixel_size);
    plan->part_size = plan->lines_size +
                      whole_lines(2 * plan->band_points * sizeof(char *) + (size_t)plan->vectors * VECTOR) + THREAD_GAP;
    plan->plan = (Plan){call, work->threads * plan->part_size,
                        packed_blank_offset(plan) + (plan->in_place ? 0 : padded_width(sweep) * pixel_size)};
    return &plan->plan;
}

static void copy_lines(const DirectPlan *plan, Range lines, const char *blank, char *target) {
    const Sweep *sweep = &plan->sweep;
    const View *source = &sweep->source;
    size_t pixel_size = (size_t)plan->words * WORD, line_size = padded_width(sweep) * pixel_size;
    size_t left = LESSER(sweep->pad, padded_width(sweep));
    size_t count = LESSER((size_t)source->shape.width, padded_width(sweep) - left);
    size_t row_size = source->shape.channels * type_size(source->type), step = source->stride * type_size(source->type);
    for (size_t line = lines.first; line < lines.end; line++, target += line_size) {
        int y = (int)(line % padded_height(sweep)) - sweep->pad;
        bool inside = y >= 0 && y < source->shape.height, dense = step == pixel_size && row_size == pixel_size;
        if (!inside || row_size != pixel_size)
            memcpy(target, blank, line_size);
        if (!inside)
            continue;
        const char *row = view_row(source, view_row_at(source, line / padded_height(sweep), y, 0));
        memcpy(target, blank, left * pixel_size);
        memcpy(target + (left + count) * pixel_size, blank, line_size - (left + count) * pixel_size);
        if (dense)
            memcpy(target + left * pixel_size, row, count * pixel_size);
        for (size_t x = 0; !dense && x < count; x++)
            memcpy(target + (left + x) * pixel_size, row + x * step, row_size);
    }
}

static Range lines_of(const Sweep *sweep, Range points) {
    return (Range){points.first / sweep->width, DIVIDE_UP(points.end, sweep->width)};
}

// Returns the list's new end.
FORMULA char **append_evenly(char **list, char *first, size_t step, size_t count) {
#pragma omp simd linear(first : step)
    for (size_t i = 0; i < count; i++) {
        list[i] = first;
        first += step;
    }
    return list + count;
}

// `copy` starts with the first line that the band reads.
static void list_sources(const DirectPlan *plan, Range points, char *copy, char **sources) {
    const Sweep *sweep = &plan->sweep;
    size_t pixel_size =
        plan->in_place ? sweep->source.stride * type_size(sweep->source.type) : (size_t)plan->words * WORD;
    size_t step = pixel_size * sweep->source_step, top = padded_line(sweep, points.first / sweep->width);
    Point point = sweep_point(sweep, points.first);
    for (size_t left = points.end - points.first, run; left; left -= run, sweep_next_line(sweep, &point)) {
        int y = point.y * sweep->source_step;
        char *line = plan->in_place
                         ? view_row(&sweep->source, view_row_at(&sweep->source, point.image, y, 0))
                         : copy + (point.image * padded_height(sweep) + y - top) * padded_width(sweep) * pixel_size;
        run = LESSER((size_t)(sweep->width - point.x), left);
        sources = append_evenly(sources, line + point.x * step, step, run);
    }
    append_evenly(sources, sources[-1], 0,
                  ROUND_UP(points.end - points.first, TILE_SUMS) - (points.end - points.first));
}

static void list_targets(const Sweep *sweep, Range points, int phase, char *discard, char **targets) {
    int phase_y = phase / sweep->phases, phase_x = phase % sweep->phases;
    size_t step = sweep->target.stride * type_size(sweep->target.type) * sweep->phases;
    int existing = DIVIDE_UP(sweep->target.shape.width - phase_x, sweep->phases); // at most one short of the grid
    Point point = sweep_point(sweep, points.first);
    for (size_t left = points.end - points.first, run; left; left -= run, sweep_next_line(sweep, &point)) {
        char *first = sweep_target(sweep, point, phase_y, phase_x);
        run = LESSER((size_t)(sweep->width - point.x), left);
        targets = append_evenly(targets, first ? first : discard, first ? step : 0, run);
        if (point.x + (int)run > existing)
            targets[-1] = discard;
    }
    append_evenly(targets, discard, 0, ROUND_UP(points.end - points.first, TILE_SUMS) - (points.end - points.first));
}

static void run_band(const DirectPlan *plan, const Workspace *work, const char *packed, Range points, Range next,
                     Range panels, char *scratch) {
    const Sweep *sweep = &plan->sweep;
    const Call *call = plan->plan.call;
    int phases = sweep->phases * sweep->phases;
    size_t pixel_size = (size_t)plan->words * WORD, count = points.end - points.first;
    size_t tiles = DIVIDE_UP(count, tile_points(DIVIDE_UP(plan->vectors, plan->panels)));
    Prefetcher prefetcher =
        prefetcher_of(sweep, &sweep->source, lines_of(sweep, next), tiles * phases * (panels.end - panels.first));
    Panel panel = {.sources = (char **)(scratch + plan->lines_size),
                   .targets = (char **)(scratch + plan->lines_size) + plan->band_points,
                   .count = count,
                   .line_step = padded_width(sweep) * pixel_size,
                   .call = call,
                   .residual = call->input_count > 1 ? &call->inputs[1] : NULL,
                   .first_point = points.first,
                   .prefetcher = &prefetcher};
    if (!plan->in_place)
        copy_lines(plan, padded_lines(sweep, lines_of(sweep, points)), packed + packed_blank_offset(plan), scratch);
    list_sources(plan, points, scratch, panel.sources);
    for (int phase = 0; phase < phases; phase++) {
        TapRun rows = sweep_taps(sweep, phase / sweep->phases), columns = sweep_taps(sweep, phase % sweep->phases);
        panel.lines = columns.count ? rows.count : 0;
        panel.start = rows.offset * panel.line_step + columns.offset * pixel_size;
        panel.line_length = columns.count * pixel_size;
        list_targets(sweep, points, phase, (char *)(panel.targets + plan->band_points), panel.targets);
        for (size_t index = panels.first; index < panels.end; index++) {
            Range vectors = range_part(plan->vectors, index, plan->panels);
            panel.weights = packed + packed_offset(plan, phase, vectors.first);
            panel.first_channel = (int)vectors.first * LANES;
            panel.vectors = (int)(vectors.end - vectors.first);
            KERNEL(direct_panel)(work, &panel);
        }
    }
}

static bool run(const Plan *base, const Workspace *work, const void *packed) {
    if (base->call->kind == OP_CONV_WEIGHT_GRADIENT) {
        KERNEL(direct_gradient_run)(base, work);
        return true;
    }
    const DirectPlan *plan = (const DirectPlan *)base;
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++) {
        Range points = range_part(plan->sweep.points, part / plan->panel_parts, work->threads / plan->panel_parts);
        Range panels = range_part(plan->panels, part % plan->panel_parts, plan->panel_parts);
        size_t bands = DIVIDE_UP(points.end - points.first, plan->band_points);
        for (size_t band = 0; band < bands; band++)
            run_band(plan, work, packed, band_of(points, TILE_SUMS, band, bands),
                     band_of(points, TILE_SUMS, band + 1, bands), panels, work->scratch + part * plan->part_size);
    }
    return true;
}

const Method KERNEL(direct) = {"direct", plan_call, KERNEL(direct_pack), run, free_flat_plan};
