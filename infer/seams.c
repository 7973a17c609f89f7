// A box that reaches a tile's inner edge is a piece of an object. Two boxes are compared only where both of their tiles
// could see, which tells a piece of an object from the neighbour that touches it.
#include "infer/seams.h"

#include "base/box.h"
#include "base/memory.h"
#include "nn/math/detect.h"

#include <math.h>

TileGrid tile_grid_plan(int width, int height, int side, float overlap) {
    TileGrid grid = {.sides = {width, height}};
    int step = GREATER(side - (int)lroundf(overlap * (float)side), 1);
    for (int axis = 0; axis < 2; axis++) {
        grid.tile[axis] = LESSER(side, grid.sides[axis]);
        grid.counts[axis] = 1 + DIVIDE_UP(grid.sides[axis] - grid.tile[axis], step);
    }
    return grid;
}

static float start_of(const TileGrid *grid, int axis, int place) {
    int64_t start = (int64_t)place * (grid->sides[axis] - grid->tile[axis]) / GREATER(grid->counts[axis] - 1, 1);
    return (float)start;
}

Box tile_grid_box(const TileGrid *grid, int tile) {
    float left = start_of(grid, 0, tile % grid->counts[0]), top = start_of(grid, 1, tile / grid->counts[0]);
    return (Box){left, top, left + (float)grid->tile[0], top + (float)grid->tile[1]};
}

// What neighbours share; 0 if there are none.
static float shared_length(const TileGrid *grid, int axis) {
    return grid->counts[axis] > 1 ? (float)grid->tile[axis] - start_of(grid, axis, 1) : 0;
}

static const Box EVERYWHERE = {-INFINITY, -INFINITY, INFINITY, INFINITY};

typedef struct Find {
    Detection detection;
    Box sight;          // the tile's edge on each side where that cuts it, and infinite on the others
    int view;           // its tile; the whole photo comes after the last
    bool joined;        // it has grown out of its tile
    bool settled;       // its turn has come, in the pass at hand
    struct Find *owner; // that has taken it in, or NULL
} Find;

struct Seams {
    TileGrid grid;
    float pixel, iou;
    Find *finds; // by view
    int count;
    int *starts; // of each view's finds, and then their end
    int view_count;
};

Seams *seams_create(const TileGrid *grid, float pixel, float iou) {
    Seams *seams = NEW(Seams, 1);
    // Two tiles' boxes for one object differ more than NMS allows for, and its neighbours survive in their own tile.
    *seams = (Seams){*grid, pixel, fminf(iou, 0.5F), .starts = NEW(int, tile_grid_count(grid) + 2)};
    return seams;
}

void seams_free(Seams *seams) {
    free(seams->finds);
    free(seams->starts);
    free(seams);
}

// Along one axis. False for a piece that the next tile sees all of, and with room to spare.
static bool find_cuts(const Seams *seams, int axis, int place, float low, float high, float *before, float *after) {
    const TileGrid *grid = &seams->grid;
    float start = start_of(grid, axis, place), end = start + (float)grid->tile[axis];
    float margin = 2 * seams->pixel + 0.05F * (high - low), deep = 0.75F * shared_length(grid, axis);
    bool cut_before = place > 0 && low < start + margin;
    bool cut_after = place < grid->counts[axis] - 1 && high > end - margin;
    *before = cut_before ? start : -INFINITY;
    *after = cut_after ? end : INFINITY;
    return !(cut_before && high < start + deep - margin) && !(cut_after && low > end - deep + margin);
}

static bool place_in_tile(const Seams *seams, Find *find) {
    Box tile = tile_grid_box(&seams->grid, find->view), *box = &find->detection.box, *sight = &find->sight;
    *box = (Box){box->left + tile.left, box->top + tile.top, box->right + tile.left, box->bottom + tile.top};
    int columns = seams->grid.counts[0];
    return find_cuts(seams, 0, find->view % columns, box->left, box->right, &sight->left, &sight->right) &&
           find_cuts(seams, 1, find->view / columns, box->top, box->bottom, &sight->top, &sight->bottom);
}

// What is smaller lies whole in some tile, which sees it better than the whole photo does.
static bool may_be_cut(const TileGrid *grid, Box box) {
    return (grid->counts[0] > 1 && box.right - box.left > 0.9F * shared_length(grid, 0)) ||
           (grid->counts[1] > 1 && box.bottom - box.top > 0.9F * shared_length(grid, 1));
}

void seams_add(Seams *seams, const Detection *detections, int count) {
    int view = seams->view_count++;
    for (int i = 0; i < count; i++) {
        Find find = {detections[i], EVERYWHERE, .view = view};
        if (view < tile_grid_count(&seams->grid) ? place_in_tile(seams, &find)
                                                 : may_be_cut(&seams->grid, find.detection.box))
            APPEND(seams->finds, seams->count, find);
    }
    seams->starts[view + 1] = seams->count;
}

static Box intersect(Box a, Box b) {
    return (Box){real_max(a.left, b.left), real_max(a.top, b.top), real_min(a.right, b.right),
                 real_min(a.bottom, b.bottom)};
}

static bool is_cut(const Find *find) {
    return isfinite(find->sight.left) || isfinite(find->sight.top) || isfinite(find->sight.right) ||
           isfinite(find->sight.bottom);
}

static bool is_piece(const Find *find) {
    return find->joined || is_cut(find);
}

static bool agree(const Seams *seams, const Find *a, const Find *b) {
    return detect_overlaps(intersect(a->detection.box, b->sight), intersect(b->detection.box, a->sight), seams->iou);
}

static bool lies_in(const Find *part, const Find *whole) {
    return box_area(intersect(part->detection.box, whole->detection.box)) > 0.8F * box_area(part->detection.box);
}

// The higher score, and the earlier among equals.
static bool is_better(const Find *a, const Find *b) {
    return a->detection.score != b->detection.score ? a->detection.score > b->detection.score : a < b;
}

typedef bool (*Test)(const Seams *seams, const Find *leader, const Find *other);

static Find *best_in_view(const Seams *seams, int view, const Find *leader, Test test, Find *best) {
    for (int i = seams->starts[view]; i < seams->starts[view + 1]; i++) {
        Find *other = &seams->finds[i];
        while (other->owner)
            other = other->owner;
        if (!other->settled && other->detection.class_index == leader->detection.class_index &&
            (other->view != leader->view || other->joined || leader->joined) &&
            box_area(intersect(other->detection.box, leader->detection.box)) > 0 && (!best || is_better(other, best)) &&
            test(seams, leader, other))
            best = other;
    }
    return best;
}

static bool tile_meets(const TileGrid *grid, int axis, int place, float low, float high) {
    float start = start_of(grid, axis, place);
    return start < high && start + (float)grid->tile[axis] > low;
}

// The best of the unsettled finds of its class that touch the leader and pass the test, or NULL.
static Find *best_near(const Seams *seams, const Find *leader, Test test) {
    const TileGrid *grid = &seams->grid;
    Box box = leader->detection.box;
    Find *best = best_in_view(seams, tile_grid_count(grid), leader, test, NULL);
    for (int row = 0; row < grid->counts[1]; row++) {
        int columns = tile_meets(grid, 1, row, box.top, box.bottom) ? grid->counts[0] : 0;
        for (int column = 0; column < columns; column++)
            if (tile_meets(grid, 0, column, box.left, box.right))
                best = best_in_view(seams, row * columns + column, leader, test, best);
    }
    return best;
}

// Whether it is a piece of the same object that goes on where the leader is cut off.
static bool continues(const Seams *seams, const Find *leader, const Find *other) {
    Box box = other->detection.box, sight = leader->sight;
    bool beyond = box.left < sight.left || box.top < sight.top || box.right > sight.right || box.bottom > sight.bottom;
    return beyond && is_cut(other) && agree(seams, leader, other);
}

// `outwards` is -1 for a left or top side, and 1 for the others.
static void extend(float *side, float *sight, float other_side, float other_sight, float outwards) {
    if (outwards * other_side > outwards * *side) {
        *side = other_side;
        *sight = other_sight;
    }
}

static void join_pieces(const Seams *seams, Find *leader) {
    Box *box = &leader->detection.box, *sight = &leader->sight;
    for (Find *piece; is_cut(leader) && (piece = best_near(seams, leader, continues));) {
        extend(&box->left, &sight->left, piece->detection.box.left, piece->sight.left, -1);
        extend(&box->top, &sight->top, piece->detection.box.top, piece->sight.top, -1);
        extend(&box->right, &sight->right, piece->detection.box.right, piece->sight.right, 1);
        extend(&box->bottom, &sight->bottom, piece->detection.box.bottom, piece->sight.bottom, 1);
        leader->joined = true;
        piece->owner = leader;
    }
}

// Whether it is the leader's object, seen in one piece. A far weaker box may only complete a leader that is cut off.
static bool is_whole_of(const Seams *seams, const Find *leader, const Find *other) {
    if (is_piece(other))
        return false;
    if (other->detection.score < leader->detection.score / 2)
        return is_cut(leader) && agree(seams, leader, other);
    return agree(seams, leader, other) || (is_cut(leader) && lies_in(leader, other));
}

static bool repeats(const Seams *seams, const Find *leader, const Find *other) {
    return agree(seams, leader, other) || (is_cut(other) && lies_in(other, leader));
}

static void absorb_repeats(const Seams *seams, Find *leader) {
    Find *other = is_piece(leader) ? best_near(seams, leader, is_whole_of) : NULL;
    if (other) {
        leader->detection.box = other->detection.box;
        leader->sight = EVERYWHERE;
        leader->view = other->view;
        leader->joined = false;
        other->owner = leader;
    }
    while ((other = best_near(seams, leader, repeats)))
        other->owner = leader;
}

static int compare_finds(const void *first, const void *second) {
    const Find *a = *(Find *const *)first, *b = *(Find *const *)second;
    return is_better(b, a) - is_better(a, b);
}

// Gives each find that no better one has taken in its turn.
static void run_pass(const Seams *seams, Find *const *ranked, void (*lead)(const Seams *seams, Find *leader)) {
    for (int i = 0; i < seams->count; i++)
        ranked[i]->settled = false;
    for (int i = 0; i < seams->count; i++) {
        ranked[i]->settled = true;
        if (!ranked[i]->owner)
            lead(seams, ranked[i]);
    }
}

Detection *seams_merge(Seams *seams, int *count) {
    Find **ranked = NEW(Find *, seams->count);
    for (int i = 0; i < seams->count; i++)
        ranked[i] = &seams->finds[i];
    qsort(ranked, (size_t)seams->count, sizeof *ranked, compare_finds);
    run_pass(seams, ranked, join_pieces);
    run_pass(seams, ranked, absorb_repeats);
    Detection *merged = NEW(Detection, seams->count);
    *count = 0;
    for (int i = 0; i < seams->count; i++)
        if (!ranked[i]->owner)
            merged[(*count)++] = ranked[i]->detection;
    free(ranked);
    seams_free(seams);
    return merged;
}
