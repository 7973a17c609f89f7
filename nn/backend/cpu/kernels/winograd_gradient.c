// Winograd's weight gradient. Blocks of x and of dy are transformed, their products are summed over all tiles for each
// weight, and only those sums are transformed back, to taps.
#include "nn/backend/cpu/kernels/winograd.h"

// The sums in registers are FILTERS lanes of a vector of dy, by up to MOST_VECTORS vectors of x.
enum { FILTERS = LANES == 16 ? 8 : 4, MOST_VECTORS = 3 };

typedef struct {
    Plan plan;
    Tiling tiling;
    Cuts cuts;
    size_t x_vectors, dy_vectors;
    size_t matrix;            // vectors from one weight's sums, [vector of x][filter], to the next one's
    size_t x_size, part_size; // the scratch holds all sums for each cut of the tiles, then each part's two blocks
} GradientPlan;

// Some vectors of one weight's matrix of x, times all of its matrix of dy.
typedef struct {
    const Real *x, *dy;
    Real *sums;
    size_t rows, filters, sums_step;
    bool first; // then the sums hold nothing yet
    Prefetcher *prefetchers;
} Product;

static Real *sums_of(const GradientPlan *plan, const Workspace *work, size_t cut) {
    return (Real *)work->scratch + cut * WEIGHTS * plan->matrix;
}

Plan *KERNEL(winograd_gradient_plan)(const Call *call, const Tiling *tiling, const Workspace *work) {
    GradientPlan *plan = NEW(GradientPlan, 1);
    plan->tiling = *tiling;
    plan->x_vectors = DIVIDE_UP(tiling->sweep.source.shape.channels, LANES);
    plan->dy_vectors = DIVIDE_UP(tiling->sweep.target.shape.channels, LANES);
    Cuts cuts = KERNEL(winograd_cuts)(tiling, work->threads, DIVIDE_UP(plan->x_vectors, 2), plan->dy_vectors);
    cuts.tiles = (int)LESSER((size_t)cuts.tiles, tiling->count);
    plan->cuts = cuts;
    plan->matrix = spaced_out(plan->x_vectors * plan->dy_vectors * LANES);
    plan->x_size = block_size(tiling->strided, tiling->block_tiles, DIVIDE_UP(plan->x_vectors, cuts.source));
    plan->part_size =
        plan->x_size + block_size(tiling->strided, tiling->block_tiles, DIVIDE_UP(plan->dy_vectors, cuts.target));
    size_t size = plan->matrix * cuts.tiles * WEIGHTS * sizeof(Real) + work->threads * plan->part_size;
    size_t bias_size = KERNEL(sum_rows_scratch_size)(&tiling->sweep.target, work);
    plan->plan = (Plan){call, GREATER(size, bias_size), 0};
    return &plan->plan;
}

FORMULA void multiply_filters(int vectors, const Product *product, size_t filter) {
    size_t rows = product->rows, step = product->sums_step;
    Real sums[FILTERS * MOST_VECTORS], *target = product->sums + filter;
    UNROLLED (i, FILTERS * vectors) {
        sums[i] = real_of(0);
        if (i * sizeof(Real) % CACHE_LINE == 0)
            __builtin_prefetch(target + i / FILTERS * step + i % FILTERS + FILTERS, 1);
    }
    const float *dy = (const float *)(product->dy + filter / LANES * rows) + filter % LANES;
    const Real *x = product->x, *end = x + rows;
    do {
        UNROLLED (lane, FILTERS)
            UNROLLED (vector, vectors)
                sums[vector * FILTERS + lane] += x[vector * rows] * dy[lane];
        dy += LANES;
    } while (++x < end);
    if (!product->first)
        UNROLLED (i, FILTERS * vectors)
            sums[i] += target[i / FILTERS * step + i % FILTERS];
    UNROLLED (i, FILTERS * vectors)
        target[i / FILTERS * step + i % FILTERS] = sums[i];
}

static __attribute__((noinline)) void multiply(const Product *product, size_t vectors) {
    for (size_t filter = 0; filter < product->filters; filter += FILTERS) {
        prefetch_turn(&product->prefetchers[0]);
        prefetch_turn(&product->prefetchers[1]);
        if (vectors == 1)
            multiply_filters(1, product, filter);
        else if (vectors == 2)
            multiply_filters(2, product, filter);
        else
            multiply_filters(3, product, filter);
    }
}

static void add_block(const GradientPlan *plan, const Block *x, const Block *dy, Range next, bool first, Real *sums) {
    const Tiling *tiling = &plan->tiling;
    size_t panels = DIVIDE_UP(range_size(x->vectors), MOST_VECTORS), first_filter = dy->vectors.first * LANES;
    size_t filters = LESSER(dy->vectors.end * LANES, (size_t)tiling->sweep.target.shape.channels) - first_filter;
    size_t turns = WEIGHTS * panels * DIVIDE_UP(filters, FILTERS);
    Prefetcher prefetchers[] = {KERNEL(winograd_prefetcher)(tiling, &tiling->sweep.source, next, turns),
                                KERNEL(winograd_prefetcher)(tiling, &tiling->sweep.target, next, turns)};
    Product product = {
        .filters = filters, .sums_step = plan->dy_vectors * LANES, .first = first, .prefetchers = prefetchers};
    KERNEL(winograd_from_source)(tiling, x);
    KERNEL(winograd_from_target)(tiling, dy);
    for (int weight = 0; weight < WEIGHTS; weight++, sums += plan->matrix) {
        product.rows = range_size(x->tiles) * weight_copies(tiling->strided, weight);
        product.dy = block_matrix(dy, tiling->strided, weight);
        for (size_t panel = 0; panel < panels; panel++) {
            Range vectors = range_part(range_size(x->vectors), panel, panels);
            product.x = block_matrix(x, tiling->strided, weight) + vectors.first * product.rows;
            product.sums = sums + (x->vectors.first + vectors.first) * product.sums_step + first_filter;
            multiply(&product, range_size(vectors));
        }
    }
}

static void run_part(const GradientPlan *plan, const Workspace *work, int part) {
    Cuts cuts = plan->cuts;
    int cut = part / (cuts.source * cuts.target);
    char *scratch = (char *)sums_of(plan, work, cuts.tiles) + part * plan->part_size;
    Block x = {.data = (Real *)scratch, .vectors = range_part(plan->x_vectors, part % cuts.source, cuts.source)};
    Block dy = {.data = (Real *)(scratch + plan->x_size),
                .vectors = range_part(plan->dy_vectors, part / cuts.source % cuts.target, cuts.target)};
    Range tiles = range_part(plan->tiling.count, cut, cuts.tiles);
    size_t blocks = DIVIDE_UP(range_size(tiles), plan->tiling.block_tiles);
    for (size_t block = 0; block < blocks; block++) {
        x.tiles = dy.tiles = band_of(tiles, 1, block, blocks);
        add_block(plan, &x, &dy, band_of(tiles, 1, block + 1, blocks), block == 0, sums_of(plan, work, cut));
    }
}

static void write_taps(const GradientPlan *plan, const Workspace *work, size_t vector, size_t filter) {
    size_t inputs = plan->tiling.sweep.source.shape.channels, place = vector * plan->dy_vectors * LANES + filter;
    Real total[TAPS * TAPS] = {0}, taps[TAPS * TAPS];
    for (int cut = 0; cut < plan->cuts.tiles; cut++) {
        KERNEL(winograd_to_taps)(plan->tiling.strided, sums_of(plan, work, cut) + place, plan->matrix, taps);
        UNROLLED (tap, TAPS * TAPS)
            total[tap] += taps[tap];
    }
    float *gradient = plan->plan.call->gradients[CONV_WEIGHT] + filter * TAPS * TAPS * inputs + vector * LANES;
    for (int tap = 0; tap < TAPS * TAPS; tap++)
        floats_store(gradient + tap * inputs, (int)(inputs - vector * LANES), total[tap]);
}

void KERNEL(winograd_gradient_run)(const Plan *base, const Workspace *work) {
    const GradientPlan *plan = (const GradientPlan *)base;
    const View *dy = &plan->tiling.sweep.target;
    if (base->call->gradients[CONV_BIAS])
        KERNEL(sum_rows)(dy, work, base->call->gradients[CONV_BIAS]);
    if (!base->call->gradients[CONV_WEIGHT])
        return;
#pragma omp parallel
    {
#pragma omp for
        for (int part = 0; part < plan->cuts.tiles * plan->cuts.source * plan->cuts.target; part++)
            run_part(plan, work, part);
#pragma omp for collapse(2) nowait
        for (size_t vector = 0; vector < plan->x_vectors; vector++)
            for (int filter = 0; filter < dy->shape.channels; filter++)
                write_taps(plan, work, vector, filter);
    }
}
