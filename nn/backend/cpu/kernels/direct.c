// Our own convolution and input gradient. A thread takes a band of grid points at a time, copies the lines that they
// read with the padding written out (a 1x1 reads in place), and runs each panel of filters over it.
#include "nn/backend/cpu/kernels/direct.h"
#include "nn/math/activation.h"

// A tile is TILE_SUMS / vectors points by 1 to MOST_VECTORS vectors of filters, but never over MOST_POINTS points.
enum { MOST_VECTORS = LANES == 16 ? 4 : 2, TILE_SUMS = LANES == 16 ? 24 : 12, MOST_POINTS = 12 };
enum { BAND_BYTES = 96 << 10, FEWEST_BAND_LINES = 6, FEWEST_BAND_POINTS = 96, MOST_BAND_POINTS = 1536 };

typedef struct {
    Plan plan;
    Sweep sweep;
    bool in_place;
    int words;           // of one source pixel
    int vectors, panels; // of the target's channels
    int panel_parts;     // threads share out the panels too when points are few
    size_t band_points;
    size_t lines_size, part_size; // a part's scratch: padded lines, sources, targets and a row to throw away
} DirectPlan;

// One panel, over one phase of a band.
typedef struct {
    char **sources; // each point's window; both lists are filled up to a whole tile
    char **targets;
    size_t count;
    const char *weights;
    int lines;                            // of taps
    size_t start, line_length, line_step; // bytes of the source
    const float *bias;                    // from the panel's first channel on, or NULL
    int first_channel, channels;          // `channels` may reach past the panel
    Type target_type;
    Activation activation;
    Prefetcher *prefetcher;
} Panel;

static int tile_points(int vectors) {
    return LESSER(TILE_SUMS / vectors, MOST_POINTS);
}

static size_t phase_depth(const DirectPlan *plan, int phase) {
    const Sweep *sweep = &plan->sweep;
    return (size_t)sweep_taps(sweep, phase / sweep->phases).count * sweep_taps(sweep, phase % sweep->phases).count *
           plan->words;
}

// Weights are packed as [phase][panel][tap][word][the panel's vectors].
static size_t packed_offset(const DirectPlan *plan, int phase, size_t vector) {
    size_t offset = vector ? vector * phase_depth(plan, phase) : 0;
    for (int earlier = 0; earlier < phase; earlier++)
        offset += plan->vectors * phase_depth(plan, earlier);
    return offset * VECTOR;
}

static bool reads_in_place(const Sweep *sweep) {
    Shape shape = sweep->source.shape;
    return sweep->window == 1 && sweep->pad == 0 && shape.channels % values_in_word(sweep->source.type) == 0 &&
           padded_width(sweep) <= shape.width && padded_height(sweep) <= shape.height;
}

static Plan *plan_call(const Call *call, const Workspace *work) {
    if (call->inputs[0].type == TYPE_BF16 && !DIRECT_TAKES_BF16)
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
    plan->part_size =
        plan->lines_size + whole_lines(2 * plan->band_points * sizeof(char *) + (size_t)plan->vectors * VECTOR);
    plan->plan = (Plan){call, work->threads * plan->part_size, packed_offset(plan, sweep->phases * sweep->phases, 0)};
    return &plan->plan;
}

// The words of up to `count` consecutive weights.
FORMULA Real load_words(Type type, const float *weights, int count) {
    Real low = floats_load(weights, count);
    return type == TYPE_F32 ? low
                            : words_of(low, count > LANES ? floats_load(weights + LANES, count - LANES) : real_of(0));
}

// A filter's inputs are consecutive in the parameter, and lie down a column of the panel.
static void pack_forward(const DirectPlan *plan, const float *weights, int first, int width, float *packed) {
    const Sweep *sweep = &plan->sweep;
    int inputs = sweep->source.shape.channels, per_word = values_in_word(sweep->source.type);
    for (int word = 0; word < plan->words; word += LANES)
        for (int column = 0, count = plan->words - word; column < width; column++) {
            float words[LANES] = {0}, *target = packed + (size_t)word * width + column;
            if (first + column < sweep->target.shape.channels) {
                const float *source = weights + (first + column) * sweep_filter_size(sweep) + (size_t)word * per_word;
                floats_store(words, LANES, load_words(sweep->source.type, source, inputs - word * per_word));
            }
            UNROLLED (i, LANES)
                if (i < count)
                    memcpy(target + (size_t)i * width, &words[i], WORD);
        }
}

static void pack_backward(const DirectPlan *plan, const float *weights, int first, int width, float *packed) {
    const Sweep *sweep = &plan->sweep;
    int per_word = values_in_word(sweep->source.type), filters = sweep->source.shape.channels;
    size_t filter_size = sweep_filter_size(sweep);
    for (int filter = 0; filter < filters; filter += per_word, weights += per_word * filter_size)
        for (int input = first; input < first + width; input += LANES, packed += LANES) {
            int count = sweep->target.shape.channels - input;
            Real words = floats_load(weights + input, count);
            if (per_word == 2) {
                Real next = filter + 1 < filters ? floats_load(weights + filter_size + input, count) : real_of(0);
                words = pair_up(real_to_bf16(words), real_to_bf16(next));
            }
            floats_store(packed, LANES, words);
        }
}

static bool pack(const Plan *base, const Workspace *work, void *packed) {
    (void)work;
    const DirectPlan *plan = (const DirectPlan *)base;
    const Sweep *sweep = &plan->sweep;
#pragma omp parallel
    for (int phase = 0; phase < sweep->phases * sweep->phases; phase++) {
        TapRun rows = sweep_taps(sweep, phase / sweep->phases), columns = sweep_taps(sweep, phase % sweep->phases);
#pragma omp for collapse(2) nowait
        for (int panel = 0; panel < plan->panels; panel++)
            for (int tap = 0; tap < rows.count * columns.count; tap++) {
                Range vectors = range_part(plan->vectors, panel, plan->panels);
                int width = (int)(vectors.end - vectors.first) * LANES;
                const float *weights = base->call->parameters[CONV_WEIGHT] +
                                       sweep_weight(sweep, rows, columns, tap / columns.count, tap % columns.count);
                float *target = (float *)((char *)packed + packed_offset(plan, phase, vectors.first));
                (sweep->backward ? pack_backward : pack_forward)(plan, weights, (int)vectors.first * LANES, width,
                                                                 target + (size_t)tap * plan->words * width);
            }
    }
    return true;
}

// The ending of tiles with another type or activation than the usual ones.
static __attribute__((noinline)) void finish_tile(const Panel *panel, char *const *targets, const Real *sums,
                                                  int points, int vectors) {
    for (int point = 0; point < points; point++)
        for (int channel = 0; channel < vectors * LANES; channel += LANES)
            real_store(panel->target_type, targets[point], panel->first_channel + channel, panel->channels - channel,
                       activate(panel->activation, *sums++));
}

// Counting up to zero from the lines' ends saves the one register that twelve pointers leave no room for.
FORMULA void multiply_tile(Type type, int points, int vectors, const Panel *panel, size_t first, Real *sums) {
    const Real *weights = (const Real *)panel->weights;
    for (int line = 0; line < panel->lines; line++) {
        const char *ends[MOST_POINTS];
        UNROLLED (point, points)
            ends[point] = panel->sources[first + point] + (panel->start + line * panel->line_step + panel->line_length);
        ptrdiff_t at = -(ptrdiff_t)panel->line_length;
        do {
            Real filters[MOST_VECTORS];
            UNROLLED (vector, vectors)
                filters[vector] = weights[vector];
            weights += vectors;
            UNROLLED (point, points) {
                Real word = broadcast_word(ends[point] + at);
                UNROLLED (vector, vectors)
                    sums[point * vectors + vector] =
                        multiply_add(type, sums[point * vectors + vector], filters[vector], word);
            }
            at += WORD;
        } while (at);
    }
}

// Only the last vector may have fewer than LANES channels: `last` of them.
FORMULA void store_sums(Type type, int vectors, int last, char *target, const Real *sums) {
    int pairs = type == TYPE_BF16 ? (vectors - (last < LANES)) / 2 : 0;
    UNROLLED (vector, vectors)
        if (vector >= 2 * pairs)
            real_store(type, target, (size_t)vector * LANES, vector + 1 < vectors ? LANES : last, sums[vector]);
        else if (vector % 2)
            real_store(TYPE_F32, target, (size_t)(vector / 2) * LANES, LANES, words_of(sums[vector - 1], sums[vector]));
}

FORMULA void run_tiles(Type type, int vectors, const Panel *panel) {
    int points = tile_points(vectors), last = panel->channels - (vectors - 1) * LANES;
    bool silu = panel->activation == ACTIVATION_SILU;
    bool usual = panel->target_type == type && (silu || panel->activation == ACTIVATION_LINEAR);
    size_t offset = panel->first_channel * type_size(panel->target_type);
    Real bias[MOST_VECTORS] = {0};
    for (int channel = 0; panel->bias && channel < vectors * LANES; channel += LANES)
        bias[channel / LANES] = floats_load(panel->bias + channel, panel->channels - channel);
    for (size_t first = 0; first < panel->count; first += points) {
        char *const *targets = panel->targets + first;
        Real sums[TILE_SUMS], spilled[TILE_SUMS];
        prefetch_turn(panel->prefetcher);
        UNROLLED (i, points * vectors) {
            sums[i] = bias[i % vectors];
            if (i % vectors % values_in_word(type) == 0)
                __builtin_prefetch(targets[i / vectors] + offset + (size_t)(i % vectors) * LANES * type_size(type), 1);
        }
        multiply_tile(type, points, vectors, panel, first, sums);
        if (!usual) {
            UNROLLED (i, points * vectors)
                spilled[i] = sums[i];
            finish_tile(panel, targets, spilled, points, vectors);
            continue;
        }
        if (silu)
            UNROLLED (i, points * vectors)
                sums[i] = activate(ACTIVATION_SILU, sums[i]);
        if (last >= LANES)
            UNROLLED (point, points)
                store_sums(type, vectors, LANES, targets[point] + offset, sums + (ptrdiff_t)point * vectors);
        else
            UNROLLED (point, points)
                store_sums(type, vectors, last, targets[point] + offset, sums + (ptrdiff_t)point * vectors);
    }
}

FORMULA void run_panel_as(Type type, int vectors, const Panel *panel) {
    if (vectors == 1)
        run_tiles(type, 1, panel);
    else if (vectors == 2 || MOST_VECTORS == 2)
        run_tiles(type, 2, panel);
    else if (vectors == 3)
        run_tiles(type, 3, panel);
    else
        run_tiles(type, 4, panel);
}

static __attribute__((noinline)) void run_panel(Type type, int vectors, const Panel *panel) {
    if (DIRECT_TAKES_BF16 && type == TYPE_BF16)
        run_panel_as(TYPE_BF16, vectors, panel);
    else
        run_panel_as(TYPE_F32, vectors, panel);
}

static void copy_lines(const DirectPlan *plan, Range lines, char *target) {
    const Sweep *sweep = &plan->sweep;
    const View *source = &sweep->source;
    size_t pixel_size = (size_t)plan->words * WORD, line_size = padded_width(sweep) * pixel_size;
    size_t left = LESSER(sweep->pad, padded_width(sweep));
    size_t count = LESSER((size_t)source->shape.width, padded_width(sweep) - left);
    size_t row_size = source->shape.channels * type_size(source->type), step = source->stride * type_size(source->type);
    for (size_t line = lines.first; line < lines.end; line++, target += line_size) {
        int y = (int)(line % padded_height(sweep)) - sweep->pad;
        bool inside = y >= 0 && y < source->shape.height, dense = step == pixel_size && row_size == pixel_size;
        if (!inside || !dense)
            memset(target, 0, line_size);
        if (!inside)
            continue;
        const char *row = view_row(source, view_row_at(source, line / padded_height(sweep), y, 0));
        if (dense) {
            memset(target, 0, left * pixel_size);
            memcpy(target + left * pixel_size, row, count * pixel_size);
            memset(target + (left + count) * pixel_size, 0, line_size - (left + count) * pixel_size);
        }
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

static void run_band(const DirectPlan *plan, const char *packed, Range points, Range next, Range panels,
                     char *scratch) {
    const Sweep *sweep = &plan->sweep;
    const float *bias = sweep->backward ? NULL : plan->plan.call->parameters[CONV_BIAS];
    int phases = sweep->phases * sweep->phases;
    size_t pixel_size = (size_t)plan->words * WORD, count = points.end - points.first;
    size_t tiles = DIVIDE_UP(count, tile_points(DIVIDE_UP(plan->vectors, plan->panels)));
    Prefetcher prefetcher =
        prefetcher_of(sweep, &sweep->source, lines_of(sweep, next), tiles * phases * (panels.end - panels.first));
    Panel panel = {.sources = (char **)(scratch + plan->lines_size),
                   .targets = (char **)(scratch + plan->lines_size) + plan->band_points,
                   .count = count,
                   .line_step = padded_width(sweep) * pixel_size,
                   .target_type = sweep->target.type,
                   .activation = sweep->attributes.activation,
                   .prefetcher = &prefetcher};
    if (!plan->in_place)
        copy_lines(plan, padded_lines(sweep, lines_of(sweep, points)), scratch);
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
            panel.channels = sweep->target.shape.channels - panel.first_channel;
            panel.bias = bias ? bias + panel.first_channel : NULL;
            run_panel(sweep->source.type, (int)(vectors.end - vectors.first), &panel);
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
            run_band(plan, packed, band_of(points, TILE_SUMS, band, bands), band_of(points, TILE_SUMS, band + 1, bands),
                     panels, work->scratch + part * plan->part_size);
    }
    return true;
}

const Method KERNEL(direct) = {"direct", plan_call, pack, run, free_flat_plan};
