// Winograd's method for 3x3 convolutions in f32. A tile of 4x4 pixels and the filters are both transformed to their
// values at some points, where convolving is one matrix product for each point, and the products are transformed back.
//
// Along one axis there are six transformed weights. The first five belong to the points +-NEAR, +-FAR and infinity,
// which are enough for two taps. With stride 1 the sixth is the point 0, which allows a third: 6 products for 12.
// With stride 2 the outer taps read every other pixel, and take the five; the sixth is the middle tap, which meets four
// pixels as they are: 9 products for 12.
#pragma once
#include "nn/backend/cpu/kernels/direct.h"

// Exact in binary, and with less rounding error than the usual 1 and 2.
#define NEAR 0.625f
#define FAR 1.5f

enum { TILE = 4, TAPS = 3, AXIS_WEIGHTS = 6, WEIGHTS = AXIS_WEIGHTS * AXIS_WEIGHTS };

// The tiles of one call, numbered along the rows of each image in turn.
typedef struct {
    Sweep sweep;
    bool strided;
    int rows, columns;
    size_t count, block_tiles;
} Tiling;

// Some tiles of some channels, transformed. Each weight has a matrix [vector of channels][tile][copy] of vectors.
typedef struct {
    Real *data;
    Range tiles, vectors;
} Block;

FORMULA size_t range_size(Range range) {
    return range.end - range.first;
}

static inline Point tile_corner(const Tiling *tiling, size_t tile, int step, int pad) {
    size_t line = tile / tiling->columns;
    return (Point){line / tiling->rows, (int)(line % tiling->rows) * step - pad,
                   (int)(tile % tiling->columns) * step - pad};
}

FORMULA int axis_points(bool strided) {
    return strided ? AXIS_WEIGHTS - 1 + TILE : AXIS_WEIGHTS;
}

FORMULA int axis_copies(bool strided, int weight) {
    return strided && weight == AXIS_WEIGHTS - 1 ? TILE : 1;
}

// How many points of a tile meet this weight.
FORMULA size_t weight_copies(bool strided, int weight) {
    return (size_t)axis_copies(strided, weight / AXIS_WEIGHTS) * axis_copies(strided, weight % AXIS_WEIGHTS);
}

// An odd number of cache lines, so that a tile's points fall into different sets.
FORMULA size_t spaced_out(size_t vectors) {
    return (DIVIDE_UP(vectors * sizeof(Real), CACHE_LINE) | 1) * (CACHE_LINE / sizeof(Real));
}

FORMULA Real *block_matrix(const Block *block, bool strided, int weight) {
    int y = weight / AXIS_WEIGHTS, x = weight % AXIS_WEIGHTS;
    int earlier_points = y * axis_points(strided) + x * axis_copies(strided, y);
    return block->data + earlier_points * spaced_out(range_size(block->tiles) * range_size(block->vectors));
}

static inline size_t block_size(bool strided, size_t tiles, size_t vectors) {
    return spaced_out(tiles * vectors) * axis_points(strided) * axis_points(strided) * sizeof(Real);
}

// How many ways threads cut the tiles, and the vectors of the source's and of the target's channels.
typedef struct {
    int tiles, source, target;
} Cuts;

Cuts KERNEL(winograd_cuts)(const Tiling *tiling, int threads, size_t most_source_cuts, size_t most_target_cuts);

// For the pixels that `tiles` are about to need. `view` is the sweep's own source or target.
Prefetcher KERNEL(winograd_prefetcher)(const Tiling *tiling, const View *view, Range tiles, size_t turns);

// These fill a block. Lanes past the last channel hold anything.
void KERNEL(winograd_from_source)(const Tiling *tiling, const Block *block);
void KERNEL(winograd_from_target)(const Tiling *tiling, const Block *block); // the transpose of the next, for dy

// Applies the call's bias, activation and residual on the way.
void KERNEL(winograd_to_target)(const Tiling *tiling, const Block *block, const Call *call);

// Between a filter's 3x3 taps and its weights, which lie `step` apart. The second is the transpose of the first.
void KERNEL(winograd_from_taps)(bool strided, const Real *taps, Real *weights, size_t step);
void KERNEL(winograd_to_taps)(bool strided, const Real *weights, size_t step, Real *taps);

Plan *KERNEL(winograd_gradient_plan)(const Call *call, const Tiling *tiling, const Workspace *work);
void KERNEL(winograd_gradient_run)(const Plan *base, const Workspace *work);
