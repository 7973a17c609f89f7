#include "infer/route_fit.h"

#include "base/memory.h"

#include <math.h>

// Standard errors, in corridor widths: of a tree from its row's line, and of the next row from an even spacing.
#define PLANTING_ERROR 0.015F
#define SPACING_ERROR 0.04F
#define MOST_ERRORS 4 // a foot that is further from a row than this many has no weight

static float square(float value) {
    return value * value;
}

Lens lens_of(const RouteOptions *options, const RouteFrame *frame) {
    const Intrinsics *known = &options->intrinsics;
    float side = (float)GREATER(frame->width, frame->height), pixel = fmaxf(0.5F, side / 900);
    if (known->fx > 0 && known->fy > 0)
        return (Lens){known->fx, known->fy, known->cx + 0.5F, known->cy + 0.5F, pixel};
    return (Lens){0.75F * side, 0.75F * side, (float)frame->width / 2, (float)frame->height / 2, pixel};
}

// A box that the picture's edge has cut does not end at the foot, or is not centred on it.
static bool shows_foot(Box box, const RouteFrame *frame, float edge) {
    return box.left > edge && box.right < (float)frame->width - edge && box.bottom < (float)frame->height - edge &&
           box.right > box.left && box.bottom > box.top && isfinite(box.top);
}

static Foot foot_of(Box box, const Lens *lens) {
    Foot foot = {(box.left + box.right) / 2, box.bottom, box.right - box.left, box.bottom - box.top, 0, 0, 0};
    foot.radius = fminf(0.2F, foot.width / 2 / hypotf(lens->fx, foot.x - lens->cx));
    foot.x_variance = square(lens->pixel) + square(0.1F * foot.width);
    foot.y_variance = square(1.25F * lens->pixel) + square(0.015F * foot.height);
    return foot;
}

static void insert_foot(Feet *feet, Foot foot) {
    for (const Foot *other = feet->items; other < feet->items + feet->count; other++)
        if (fabsf(other->x - foot.x) < 0.4F * fminf(other->width, foot.width) &&
            fabsf(other->y - foot.y) < 0.1F * fminf(other->height, foot.height))
            return;
    int at = feet->count;
    feet->count = LESSER(feet->count + 1, MOST_FEET);
    for (; at > 0 && feet->items[at - 1].y < foot.y; at--)
        if (at < MOST_FEET)
            feet->items[at] = feet->items[at - 1];
    if (at < MOST_FEET)
        feet->items[at] = foot;
}

void feet_collect(const RouteOptions *options, const RouteFrame *frame, Feet *feet) {
    feet->lens = lens_of(options, frame);
    feet->count = 0;
    for (const Detection *item = frame->detections; item < frame->detections + frame->count; item++)
        if (frame->roles[item->class_index] == ROLE_TRUNK && item->score >= options->trunk_confidence &&
            shows_foot(item->box, frame, 2 * feet->lens.pixel))
            insert_foot(feet, foot_of(item->box, &feet->lens));
}

static float slope_of_row(const Corridor *corridor, int row) {
    return corridor->left + (float)row * (corridor->right - corridor->left);
}

// A pitched camera sees upright things lean, so a box's middle is not straight above its foot.
static float x_on_ground(const Lens *lens, const Foot *foot, float horizon) {
    float convergence = (lens->cy - horizon) / square(lens->fy);
    float at_foot = 1 - convergence * (foot->y - lens->cy), at_middle = at_foot + convergence * foot->height / 2;
    return at_foot > 0.2F && at_middle > 0.2F ? lens->cx + (foot->x - lens->cx) * at_foot / at_middle : foot->x;
}

static Standing stand(const Lens *lens, const Foot *foot, const Corridor *corridor) {
    // The box ends at the trunk's near side, a radius in front of its axis.
    float down = (foot->y - corridor->y) * (1 - foot->radius);
    if (!(down > 2 * lens->pixel))
        return (Standing){0};
    float across = x_on_ground(lens, foot, corridor->y) - corridor->x;
    float span = (corridor->right - corridor->left) * down;
    Standing standing = {.down = down, .place = (across - corridor->left * down) / span};
    standing.row = standing.place < -0.5F ? -1 : standing.place < 0.5F ? 0 : standing.place < 1.5F ? 1 : 2;
    float slope = slope_of_row(corridor, standing.row);
    bool next = standing.row < 0 || standing.row > 1;
    standing.miss = across - slope * down;
    standing.variance =
        foot->x_variance + square(slope) * foot->y_variance + square(span * (next ? SPACING_ERROR : PLANTING_ERROR));
    float closeness = 1 - square(standing.miss / MOST_ERRORS) / standing.variance;
    standing.weight = closeness > 0 ? square(closeness) : 0;
    standing.size = logf(foot->height / down);
    return standing;
}

void feet_stand(const Feet *feet, const Corridor *corridor, Standing *standings) {
    float sizes[MOST_FEET];
    int count = 0;
    for (int i = 0; i < feet->count; i++) {
        standings[i] = stand(&feet->lens, &feet->items[i], corridor);
        if (!stands_beside_corridor(&standings[i]))
            continue;
        int at = count++;
        for (; at > 0 && sizes[at - 1] > standings[i].size; at--)
            sizes[at] = sizes[at - 1];
        sizes[at] = standings[i].size;
    }
    for (int i = 0; count && i < feet->count; i++)
        standings[i].size -= (sizes[count / 2] + sizes[(count - 1) / 2]) / 2;
}

// The normal equations for a step of the unknowns, with the right side as a last column. The x comes last, because
// elimination leaves the inverse of the last unknown's variance on the diagonal.
enum { LEFT, RIGHT, STATURE, HORIZON, END, UNKNOWNS };
typedef double Equations[UNKNOWNS][UNKNOWNS + 1];

static void observe(Equations equations, const double terms[UNKNOWNS + 1], double weight) {
    for (int i = 0; i < UNKNOWNS; i++)
        for (int j = 0; j <= UNKNOWNS; j++)
            equations[i][j] += weight * terms[i] * terms[j];
}

// Leaves the step in the last column.
static bool solve(Equations equations) {
    for (int i = 0; i < UNKNOWNS; i++) {
        if (!(equations[i][i] > 1e-9))
            return false;
        for (int other = 0; other < UNKNOWNS; other++) {
            double share = other == i ? 0 : equations[other][i] / equations[i][i];
            for (int j = i; j <= UNKNOWNS; j++)
                equations[other][j] -= share * equations[i][j];
        }
    }
    for (int i = 0; i < UNKNOWNS; i++)
        equations[i][UNKNOWNS] /= equations[i][i];
    return true;
}

static void observe_foot(Equations equations, const Foot *foot, const Standing *standing, const Corridor *corridor) {
    const float size_error = 0.2F, most_size = 0.4F;
    float slope = slope_of_row(corridor, standing->row), row = (float)standing->row;
    // Where the foot most likely is on the row: its measured y would flatten the slopes.
    float down = standing->down + slope * foot->y_variance * standing->miss / standing->variance;
    observe(equations, (double[]){(1 - row) * down, row * down, 0, -slope * (1 - foot->radius), 1, standing->miss},
            standing->weight / standing->variance);
    // Trunks shrink to nothing at the horizon, which steadies a row of few trunks.
    if (stands_beside_corridor(standing) && fabsf(standing->size) < most_size)
        observe(equations, (double[]){0, 0, 1, -1 / standing->down, 0, standing->size},
                standing->weight / square(size_error));
}

float corridor_refine(const Feet *feet, Corridor *corridor) {
    enum { MOST_STEPS = 12 };
    float error = INFINITY;
    for (int step = 0; step < MOST_STEPS; step++) {
        Standing standings[MOST_FEET];
        feet_stand(feet, corridor, standings);
        Equations equations = {[STATURE][STATURE] = 1e-6};
        for (int i = 0; i < feet->count; i++)
            if (standings[i].weight > 0)
                observe_foot(equations, &feet->items[i], &standings[i], corridor);
        if (!solve(equations))
            return INFINITY;
        corridor->left += (float)equations[LEFT][UNKNOWNS];
        corridor->right += (float)equations[RIGHT][UNKNOWNS];
        corridor->y += (float)equations[HORIZON][UNKNOWNS];
        corridor->x += (float)equations[END][UNKNOWNS];
        if (!(corridor->left < corridor->right))
            return INFINITY;
        error = (float)(1 / sqrt(equations[END][END]));
        if (hypot(equations[END][UNKNOWNS], equations[HORIZON][UNKNOWNS]) < 0.02 * feet->lens.pixel)
            break;
    }
    return error;
}

// y = intercept + slope * x
typedef struct {
    double intercept, slope;
} CentreLine;

static CentreLine fit_centres(const Feet *feet, const Standing *standings, int row) {
    double count = 0, x = 0, y = 0, xx = 0, xy = 0;
    for (int i = 0; i < feet->count; i++) {
        if (!stands_beside_corridor(&standings[i]) || standings[i].row != row)
            continue;
        double centre_x = feet->items[i].x, centre_y = feet->items[i].y - feet->items[i].height / 2;
        count++;
        x += centre_x;
        y += centre_y;
        xx += centre_x * centre_x;
        xy += centre_x * centre_y;
    }
    double slope = (count * xy - x * y) / (count * xx - x * x);
    return (CentreLine){(y - slope * x) / count, slope};
}

bool corridor_cross_centres(const Feet *feet, const Corridor *corridor, float *x, float *y) {
    Standing standings[MOST_FEET];
    feet_stand(feet, corridor, standings);
    CentreLine left = fit_centres(feet, standings, 0), right = fit_centres(feet, standings, 1);
    *x = (float)((right.intercept - left.intercept) / (left.slope - right.slope));
    *y = (float)(left.intercept + left.slope * *x);
    return isfinite(*x) && isfinite(*y);
}
