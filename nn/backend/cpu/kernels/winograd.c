// Winograd's convolution and input gradient. A thread transforms a block of tiles, and then, for one group of the
// target's channels after another, multiplies it by each weight's matrix and transforms the products back.
#include "nn/backend/cpu/kernels/winograd.h"

// The sums in registers are up to MOST_ROWS rows of a matrix by a panel of two vectors.
enum { MOST_ROWS = LANES == 16 ? 14 : 6, PANEL = 2, GROUP = 32 / LANES };
// A block and its products should stay in the second-level cache, unless the weights are too large to pass over often.
enum { BLOCK_TILES = 14, LARGE_WEIGHTS = 4 << 20 };
// Longer sums would gather more rounding error, and their panel would leave the first-level cache.
enum { MOST_DEPTH = 128 };

typedef struct {
    Plan plan;
    Tiling tiling;
    Cuts cuts;
    size_t source_vectors, target_vectors, groups;
    size_t source_size, part_size; // a part's scratch: a block of the source, and a group's products
} WinogradPlan;

// One weight's matrix, times one panel of that weight.
typedef struct {
    const Real *source, *weights;
    Real *products;
    size_t rows;
    int depth;
    bool adds;         // to what the products hold
    const char *ahead; // weights to prefetch, `ahead_step` bytes for each step in depth
    size_t ahead_step;
} Product;

// What a part does beside multiplying: it transforms its tiles, and passes over its weights or their gradient.
static double overhead(const Tiling *tiling, Cuts cuts) {
    double tiles = (double)tiling->count / cuts.tiles * axis_points(tiling->strided) * axis_points(tiling->strided);
    double sources = (double)tiling->sweep.source.shape.channels / cuts.source;
    double targets = (double)tiling->sweep.target.shape.channels / cuts.target;
    return tiles * (sources + targets) + WEIGHTS * sources * targets;
}

Cuts KERNEL(winograd_cuts)(const Tiling *tiling, int threads, size_t most_source_cuts, size_t most_target_cuts) {
    Cuts best = {threads, 1, 1};
    for (int source = 1; source <= threads && (size_t)source <= most_source_cuts; source++)
        for (int target = 1; source * target <= threads && (size_t)target <= most_target_cuts; target++) {
            Cuts cuts = {threads / (source * target), source, target};
            bool even =
                threads % (source * target) == 0 && most_source_cuts % source == 0 && most_target_cuts % target == 0;
            if (even && overhead(tiling, cuts) < overhead(tiling, best))
                best = cuts;
        }
    return best;
}

// Memory is fetched in its own order, so it must keep a line of tiles ahead.
static const char *fetched_before(const Tiling *tiling, const View *view, size_t tile) {
    int size = TILE * (view == &tiling->sweep.source ? tiling->sweep.source_step : tiling->sweep.phases);
    Point corner = tile_corner(tiling, tile + tiling->columns, size, 0);
    size_t row = view_row_at(view, corner.image, corner.y + 1, corner.x * size);
    return view_row(view, LESSER(row, shape_rows(view->shape) - 1));
}

Prefetcher KERNEL(winograd_prefetcher)(const Tiling *tiling, const View *view, Range tiles, size_t turns) {
    const char *at = fetched_before(tiling, view, tiles.first), *end = fetched_before(tiling, view, tiles.end);
    bool narrow_slice = view->stride > 2 * view->shape.channels; // its gaps would cost too much
    if (at >= end || turns == 0 || narrow_slice)
        return (Prefetcher){0};
    return (Prefetcher){at, end, whole_lines(DIVIDE_UP((size_t)(end - at), turns))};
}

static bool takes(const Call *call) {
    Attributes window = call->attributes;
    bool floats = call->kind == OP_CONV_WEIGHT_GRADIENT || call->outputs[0].type == TYPE_F32;
    for (int i = 0; i < call->input_count; i++)
        floats &= call->inputs[i].type == TYPE_F32;
    return floats && window.size == TAPS && window.pad == 1 && window.stride <= 2;
}

static Tiling tiling_of(const Call *call) {
    Tiling tiling = {.sweep = sweep_of(call), .strided = call->attributes.stride == 2};
    Shape source = tiling.sweep.source.shape, target = tiling.sweep.target.shape;
    tiling.rows = DIVIDE_UP(tiling.sweep.height, TILE);
    tiling.columns = DIVIDE_UP(tiling.sweep.width, TILE);
    tiling.count = (size_t)target.batch * tiling.rows * tiling.columns;
    bool large = sizeof(float[WEIGHTS]) * source.channels * target.channels > LARGE_WEIGHTS;
    tiling.block_tiles = (size_t)BLOCK_TILES * (tiling.strided ? 1 : 2) * (large || source.channels <= LANES ? 2 : 1);
    return tiling;
}

static Plan *plan_call(const Call *call, const Workspace *work) {
    if (!takes(call))
        return NULL;
    Tiling tiling = tiling_of(call);
    if (call->kind == OP_CONV_WEIGHT_GRADIENT)
        return KERNEL(winograd_gradient_plan)(call, &tiling, work);
    WinogradPlan *plan = NEW(WinogradPlan, 1);
    plan->tiling = tiling;
    plan->source_vectors = DIVIDE_UP(tiling.sweep.source.shape.channels, LANES);
    plan->target_vectors = DIVIDE_UP(tiling.sweep.target.shape.channels, LANES);
    plan->groups = DIVIDE_UP(plan->target_vectors, GROUP);
    plan->cuts = KERNEL(winograd_cuts)(&tiling, work->threads, 1, plan->groups);
    plan->source_size = block_size(tiling.strided, tiling.block_tiles, plan->source_vectors);
    plan->part_size = plan->source_size + block_size(tiling.strided, tiling.block_tiles, GROUP);
    size_t packed_size = WEIGHTS * plan->target_vectors * tiling.sweep.source.shape.channels * sizeof(Real);
    plan->plan = (Plan){call, work->threads * plan->part_size, packed_size};
    return &plan->plan;
}

static Range group_vectors(const WinogradPlan *plan, size_t group) {
    return (Range){group * GROUP, LESSER((group + 1) * GROUP, plan->target_vectors)};
}

// The taps between `count` source channels from `first` on and one vector of the target's, in the order they are met.
static void gather_taps(const Sweep *sweep, const float *weights, int first, int count, int channel,
                        Real taps[][TAPS * TAPS]) {
    size_t filter_size = sweep_filter_size(sweep), inputs = filter_size / TAPS / TAPS;
    int lanes = LESSER(sweep->target.shape.channels - channel, LANES);
    if (sweep->backward) {
        for (int i = 0; i < count; i++)
            for (int tap = 0; tap < TAPS * TAPS; tap++)
                taps[i][TAPS * TAPS - 1 - tap] =
                    floats_load(weights + (first + i) * filter_size + tap * inputs + channel, lanes);
        return;
    }
    if (lanes < LANES)
        memset(taps, 0, count * sizeof *taps);
    for (int lane = 0; lane < lanes; lane++)
        for (int i = 0; i < count; i++)
            UNROLLED (tap, TAPS * TAPS)
                ((float *)&taps[i][tap])[lane] = weights[(channel + lane) * filter_size + tap * inputs + first + i];
}

// Weights are packed as [group][weight][panel][source channel][the panel's vectors].
static bool pack(const Plan *base, const Workspace *work, void *packed) {
    (void)work;
    enum { RUN = 16 };
    const WinogradPlan *plan = (const WinogradPlan *)base;
    bool strided = plan->tiling.strided;
    int depth = plan->tiling.sweep.source.shape.channels;
#pragma omp parallel for collapse(2)
    for (size_t panel = 0; panel < plan->target_vectors; panel += PANEL)
        for (int first = 0; first < depth; first += RUN) {
            Range group = group_vectors(plan, panel / GROUP);
            size_t width = LESSER(group.end - panel, PANEL);
            int count = LESSER(depth - first, RUN);
            Real *target = (Real *)packed + (group.first * WEIGHTS + panel - group.first) * depth + first * width;
            Real taps[PANEL][RUN][TAPS * TAPS], weights[WEIGHTS][RUN * PANEL + 1];
            for (size_t vector = 0; vector < width; vector++)
                gather_taps(&plan->tiling.sweep, base->call->parameters[CONV_WEIGHT], first, count,
                            (int)(panel + vector) * LANES, taps[vector]);
            for (size_t i = 0; i < count * width; i++) {
                KERNEL(winograd_from_taps)(strided, taps[i % width][i / width], weights[0] + i, COUNT_OF(weights[0]));
            }
            for (int weight = 0; weight < WEIGHTS; weight++)
                memcpy(target + weight * range_size(group) * depth, weights[weight], count * width * sizeof(Real));
        }
    return true;
}

FORMULA void multiply_rows(int rows, int vectors, Product *product, size_t first) {
    Real sums[MOST_ROWS][PANEL] = {0};
    const Real *weights = product->weights, *source = product->source + first;
    const char *ahead = product->ahead;
    for (int left = product->depth; left > 0; left -= LANES, source += product->rows) {
        const float *value = (const float *)source, *end = value + LESSER(left, LANES);
        do {
            __builtin_prefetch(ahead, 0, 2);
            ahead += product->ahead_step;
            UNROLLED (row, rows)
                UNROLLED (vector, vectors)
                    sums[row][vector] += weights[vector] * value[(ptrdiff_t)row * LANES];
            weights += vectors;
        } while (++value < end);
    }
    product->ahead = ahead;
    Real *products = product->products + first;
    size_t step = product->rows;
    if (product->adds)
        UNROLLED (vector, vectors)
            UNROLLED (row, rows)
                sums[row][vector] += products[vector * step + row];
    UNROLLED (vector, vectors)
        UNROLLED (row, rows)
            products[vector * step + row] = sums[row][vector];
}

static __attribute__((noinline)) void multiply_some(Product *product, size_t vectors, size_t first, int rows) {
    UNROLLED (fewer, MOST_ROWS)
        if (rows == MOST_ROWS - fewer && vectors == PANEL)
            multiply_rows(MOST_ROWS - fewer, PANEL, product, first);
        else if (rows == MOST_ROWS - fewer)
            multiply_rows(MOST_ROWS - fewer, 1, product, first);
}

static void multiply_panel(Product *product, size_t width, Prefetcher prefetchers[2]) {
    size_t passes = DIVIDE_UP(product->rows, MOST_ROWS);
    if (passes == 0)
        return;
    size_t fewest = product->rows / passes, longer = product->rows % passes;
    product->ahead = (const char *)(product->weights + width * product->depth);
    product->ahead_step = DIVIDE_UP(width * sizeof(Real), passes);
    for (size_t pass = 0, first = 0; pass < passes; pass++) {
        size_t rows = fewest + (pass < longer);
        prefetch_turn(&prefetchers[0]);
        prefetch_turn(&prefetchers[1]);
        multiply_some(product, width, first, (int)rows);
        first += rows;
    }
}

static void multiply_group(const WinogradPlan *plan, const Block *source, const Block *products, const Real *weights,
                           Prefetcher prefetchers[2]) {
    bool strided = plan->tiling.strided;
    int depth = plan->tiling.sweep.source.shape.channels;
    for (int weight = 0; weight < WEIGHTS; weight++)
        for (size_t panel = 0; panel < range_size(products->vectors); panel += PANEL)
            for (int first = 0; first < depth; first += MOST_DEPTH) {
                size_t rows = range_size(source->tiles) * weight_copies(strided, weight);
                size_t width = LESSER(range_size(products->vectors) - panel, PANEL);
                Product product = {.source = block_matrix(source, strided, weight) + first / LANES * rows,
                                   .weights = weights,
                                   .products = block_matrix(products, strided, weight) + panel * rows,
                                   .rows = rows,
                                   .depth = LESSER(depth - first, MOST_DEPTH),
                                   .adds = first > 0};
                multiply_panel(&product, width, prefetchers);
                weights += width * product.depth;
            }
}

static void run_block(const WinogradPlan *plan, const Real *packed, Range tiles, Range next, Range groups,
                      char *scratch) {
    const Tiling *tiling = &plan->tiling;
    size_t points = (size_t)axis_points(tiling->strided) * axis_points(tiling->strided);
    size_t panels = DIVIDE_UP(plan->target_vectors, (size_t)PANEL * plan->cuts.target);
    size_t turns = DIVIDE_UP(points * range_size(tiles), MOST_ROWS) * panels *
                   DIVIDE_UP(tiling->sweep.source.shape.channels, MOST_DEPTH);
    Prefetcher prefetchers[] = {KERNEL(winograd_prefetcher)(tiling, &tiling->sweep.source, next, turns),
                                KERNEL(winograd_prefetcher)(tiling, &tiling->sweep.target, tiles, turns)};
    if (plan->cuts.target > 1) // other threads write most of those lines
        prefetchers[1] = (Prefetcher){0};
    Block source = {(Real *)scratch, tiles, {0, plan->source_vectors}};
    KERNEL(winograd_from_source)(tiling, &source);
    for (size_t group = groups.first; group < groups.end; group++) {
        Block products = {(Real *)(scratch + plan->source_size), tiles, group_vectors(plan, group)};
        multiply_group(plan, &source, &products,
                       packed + products.vectors.first * WEIGHTS * tiling->sweep.source.shape.channels, prefetchers);
        KERNEL(winograd_to_target)(tiling, &products, plan->plan.call);
    }
}

static bool run(const Plan *base, const Workspace *work, const void *packed) {
    if (base->call->kind == OP_CONV_WEIGHT_GRADIENT) {
        KERNEL(winograd_gradient_run)(base, work);
        return true;
    }
    const WinogradPlan *plan = (const WinogradPlan *)base;
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++) {
        Range tiles = range_part(plan->tiling.count, part / plan->cuts.target, plan->cuts.tiles);
        Range groups = range_part(plan->groups, part % plan->cuts.target, plan->cuts.target);
        size_t blocks = DIVIDE_UP(range_size(tiles), plan->tiling.block_tiles);
        for (size_t block = 0; block < blocks; block++)
            run_block(plan, packed, band_of(tiles, 1, block, blocks), band_of(tiles, 1, block + 1, blocks), groups,
                      work->scratch + part * plan->part_size);
    }
    return true;
}

const Method KERNEL(winograd) = {"Winograd", plan_call, pack, run, free_flat_plan};
