// What the three parts of the direct convolution share: direct.c cuts the work into bands, direct_pack.c lays out
// the weights, and direct_tile.c multiplies.
#pragma once
#include "nn/backend/cpu/kernels/direct.h"

// A tile is TILE_SUMS / vectors points by 1 to MOST_VECTORS vectors of filters, but never over MOST_POINTS points.
enum { MOST_VECTORS = LANES == 16 ? 4 : 2, TILE_SUMS = LANES == 16 ? 24 : 12, MOST_POINTS = 12 };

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
    const Call *call;
    const View *residual; // its rows follow the points from `first_point` on; NULL for none
    size_t first_point;
    int first_channel, vectors;
    Prefetcher *prefetcher;
} Panel;

bool KERNEL(direct_pack)(const Plan *base, const Workspace *work, void *packed);
void KERNEL(direct_panel)(const Workspace *work, const Panel *panel);

static inline int tile_points(int vectors) {
    return LESSER(TILE_SUMS / vectors, MOST_POINTS);
}

static inline size_t phase_depth(const DirectPlan *plan, int phase) {
    const Sweep *sweep = &plan->sweep;
    return (size_t)sweep_taps(sweep, phase / sweep->phases).count * sweep_taps(sweep, phase % sweep->phases).count *
           plan->words;
}

// Weights are packed as [phase][panel][tap][word][the panel's vectors].
static inline size_t packed_offset(const DirectPlan *plan, int phase, size_t vector) {
    size_t offset = vector ? vector * phase_depth(plan, phase) : 0;
    for (int earlier = 0; earlier < phase; earlier++)
        offset += plan->vectors * phase_depth(plan, earlier);
    return offset * VECTOR;
}

// After the weights comes one line of the source's padding.
static inline size_t packed_blank_offset(const DirectPlan *plan) {
    return packed_offset(plan, plan->sweep.phases * plan->sweep.phases, 0);
}
