// YOLOv5's loss, one candidate or one cell at a time. A candidate is a (neighbour, anchor, target) at one level.
// Where several match one anchor of one cell, all add to the box and class terms, and the last in that order sets
// the objectness target.
#pragma once
#include "nn/math/detect.h"

enum { NEIGHBOURS = 5 }; // centre, left, up, right, down
enum { TERM_BOX, TERM_OBJECT, TERM_CLASS, LOSS_TERMS };

// Lengths are in cells, and the label's centre counts from the matched cell's corner.
typedef struct {
    int column, row;
    float centre[2], size[2], anchor[2];
    Decoding decoding;
} Match;

FORMULA bool loss_side_fits(float side, float anchor, float ratio) {
    float share = side / anchor;
    return share < ratio && 1 / share < ratio;
}

// `distance` is from the edge of the grid that the neighbour lies towards. A neighbour is not asked for a centre that
// it cannot reach.
FORMULA bool loss_leans_to_neighbour(Decoding decoding, float distance) {
    return distance > 1 && distance - floorf(distance) < fminf(head_reach(decoding), 0.5f);
}

// Whether the candidate counts, on a grid of `width` x `height` cells.
FORMULA bool loss_match(const Heads *heads, const LossSettings *settings, int level, int width, int height, Box box,
                        int anchor, int neighbour, Match *match) {
    float stride = (float)heads->strides[level];
    float ends[2][2] = {{box.left, box.right}, {box.top, box.bottom}}, cells[2] = {(float)width, (float)height};
    int cell[2];
    match->decoding = head_decoding(heads, level);
    for (int axis = 0; axis < 2; axis++) {
        match->size[axis] = (ends[axis][1] - ends[axis][0]) / stride;
        match->anchor[axis] = head_anchor(heads, level, anchor)[axis] / stride;
        if (!(match->size[axis] > 0 && loss_side_fits(match->size[axis], match->anchor[axis], settings->anchor_ratio)))
            return false;
        float centre = (ends[axis][0] + ends[axis][1]) / 2 / stride;
        float shift = neighbour == 1 + axis ? -0.5f : neighbour == 3 + axis ? 0.5f : 0;
        if (shift != 0 && !loss_leans_to_neighbour(match->decoding, shift < 0 ? centre : cells[axis] - centre))
            return false;
        cell[axis] = (int)fminf(fmaxf(centre + shift, 0), cells[axis] - 1);
        match->centre[axis] = centre - (float)cell[axis];
    }
    match->column = cell[0];
    match->row = cell[1];
    return true;
}

// How a predicted interval lies against a label's. The slopes are by the prediction's centre, then by its size.
typedef struct {
    float overlap, hull;
    float overlap_slopes[2], hull_slopes[2];
} Intervals;

FORMULA Intervals loss_intervals(float centre, float size, float label_centre, float label_size) {
    float low = centre - size / 2, high = centre + size / 2;
    float label_low = label_centre - label_size / 2, label_high = label_centre + label_size / 2;
    // An end inside the label moves the overlap, and one outside moves the hull.
    float low_inside = low > label_low ? 1.0f : 0.0f, high_inside = high < label_high ? 1.0f : 0.0f;
    float overlap = fminf(high, label_high) - fmaxf(low, label_low), touching = overlap > 0 ? 1.0f : 0.0f;
    Intervals intervals = {touching * overlap,
                           fmaxf(high, label_high) - fminf(low, label_low),
                           {touching * (high_inside - low_inside), touching * (high_inside + low_inside) / 2},
                           {low_inside - high_inside, 1 - (high_inside + low_inside) / 2}};
    return intervals;
}

// The CIoU of the box that four logits (x, y, width, height) predict, and its slope by each of them.
FORMULA float loss_ciou(const float *logits, const Match *match, float *slopes) {
    const float epsilon = 1e-7f, aspect_gain = 0.40528473f; // 4 / pi^2
    float size[2], apart[2];
    Intervals axes[2];
    for (int axis = 0; axis < 2; axis++) {
        float centre = head_centre(match->decoding, logits[axis]);
        size[axis] = head_size(match->decoding, logits[2 + axis], match->anchor[axis]);
        apart[axis] = centre - match->centre[axis];
        axes[axis] = loss_intervals(centre, size[axis], match->centre[axis], match->size[axis]);
    }
    float overlap = axes[0].overlap * axes[1].overlap;
    float joined = size[0] * size[1] + match->size[0] * match->size[1] - overlap + epsilon, iou = overlap / joined;
    float diagonal = axes[0].hull * axes[0].hull + axes[1].hull * axes[1].hull + epsilon;
    float distance = (apart[0] * apart[0] + apart[1] * apart[1]) / diagonal;
    float angle = atan2f(match->size[0], match->size[1]) - atan2f(size[0], size[1]);
    float aspect = aspect_gain * angle * angle, alpha = aspect / (aspect + (1 - iou) + epsilon);
    // Alpha is held constant. The prediction's angle has the slope (height, -width) / (width^2 + height^2).
    float turn = 2 * alpha * aspect_gain * angle / fmaxf(size[0] * size[0] + size[1] * size[1], 1e-30f);
    for (int axis = 0; axis < 2; axis++) {
        const Intervals *along = &axes[axis];
        float by_overlap = (1 + iou) / joined * axes[1 - axis].overlap, by_hull = 2 * distance * along->hull / diagonal;
        float by_centre =
            by_overlap * along->overlap_slopes[0] + by_hull * along->hull_slopes[0] - 2 * apart[axis] / diagonal;
        float by_size = by_overlap * along->overlap_slopes[1] + by_hull * along->hull_slopes[1] +
                        ((axis ? -turn : turn) - iou / joined) * size[1 - axis];
        slopes[axis] = by_centre * head_centre_slope(match->decoding, logits[axis]);
        slopes[2 + axis] = by_size * size[axis] * head_size_slope(match->decoding, logits[2 + axis]);
    }
    return iou - distance - alpha * aspect;
}

FORMULA float loss_object_target(float ciou) {
    return ciou < 0 ? 0 : ciou;
}

// Binary cross-entropy, and its slope by the logit.
FORMULA float loss_cross_entropy(float logit, float target, float *slope) {
    float tail = expf(-fabsf(logit)), whole = 1 + tail;
    *slope = (logit > 0 ? 1 : tail) / whole - target;
    // The last term restores what rounding took from `whole`: as exact as log1pf, and quicker.
    return (logit > 0 ? logit : 0) - logit * target + logf(whole) + (tail - (whole - 1)) / whole;
}

// What one summand weighs in its term, at a level with this many matches and cells in the whole batch.
FORMULA float loss_weight(const Heads *heads, const LossSettings *settings, int level, int term, int matches,
                          size_t cells) {
    if (term == TERM_OBJECT)
        return settings->object_gain * settings->balance[level] / ((float)cells * (float)heads->anchor_count);
    if (settings->whole_matches[level])
        matches = settings->whole_matches[level];
    if (matches == 0)
        return 0;
    if (term == TERM_BOX)
        return settings->box_gain / (float)matches;
    return heads->class_count > 1 ? settings->class_gain / ((float)matches * (float)heads->class_count) : 0;
}
