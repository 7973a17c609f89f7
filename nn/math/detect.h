// From a head's logits to boxes, and the test by which one box suppresses another. Scalar, for C and CUDA.
#pragma once
#include "nn/math/real.h"
#include "nn/math/settings.h"

#include <math.h>

enum { FIELD_OBJECT = 4 };

FORMULA int head_fields(const Heads *heads) {
    return BOX_FIELDS + heads->class_count;
}

FORMULA const float *head_anchor(const Heads *heads, int level, int anchor) {
    return &heads->anchors[(size_t)(level * heads->anchor_count + anchor) * 2];
}

FORMULA float head_probability(float logit) {
    return 1.0f / (1.0f + expf(-logit));
}

// One level's way from logits to a box.
typedef struct {
    float span;
    bool exponential;
} Decoding;

// Beyond it a box is far larger than any image, and its area would soon overflow.
enum { LARGEST_SIZE_LOGIT = 10 };

FORMULA Decoding head_decoding(const Heads *heads, int level) {
    Decoding decoding = {head_centre_span(heads, level), heads->exponential_sizes[level]};
    return decoding;
}

// How far outside its cell a centre can lie, in cells.
FORMULA float head_reach(Decoding decoding) {
    return (decoding.span - 1) / 2;
}

// In cells, from the cell's corner.
FORMULA float head_centre(Decoding decoding, float logit) {
    return decoding.span * head_probability(logit) - head_reach(decoding);
}

FORMULA float head_size(Decoding decoding, float logit, float anchor) {
    if (decoding.exponential)
        return expf(fminf(logit, (float)LARGEST_SIZE_LOGIT)) * anchor;
    float probability = head_probability(logit);
    return 4 * probability * probability * anchor;
}

FORMULA float head_centre_slope(Decoding decoding, float logit) {
    float probability = head_probability(logit);
    return decoding.span * probability * (1 - probability);
}

// Of the size's logarithm.
FORMULA float head_size_slope(Decoding decoding, float logit) {
    if (decoding.exponential)
        return logit < (float)LARGEST_SIZE_LOGIT ? 1.0f : 0.0f;
    return 2 * (1 - head_probability(logit));
}

// No objectness or class logit at or under this can give a score above `confidence`.
FORMULA float detect_logit_floor(float confidence) {
    return confidence > 0 ? logf(confidence / fmaxf(1 - confidence, 1e-3f)) - 0.01f : -INFINITY;
}

// In input pixels, from one anchor's logits.
FORMULA Box detect_box(const Heads *heads, int level, int row, int column, int anchor, const float *logits) {
    const float *sides = head_anchor(heads, level, anchor);
    float stride = (float)heads->strides[level];
    Decoding decoding = head_decoding(heads, level);
    float x = (head_centre(decoding, logits[0]) + (float)column) * stride;
    float y = (head_centre(decoding, logits[1]) + (float)row) * stride;
    float width = head_size(decoding, logits[2], sides[0]), height = head_size(decoding, logits[3], sides[1]);
    Box box = {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
    return box;
}

// Whether their IoU is above `iou`.
FORMULA bool detect_overlaps(Box a, Box b, float iou) {
    float width = real_min(a.right, b.right) - real_max(a.left, b.left);
    float height = real_min(a.bottom, b.bottom) - real_max(a.top, b.top);
    float overlap = real_max(width, 0) * real_max(height, 0);
    float areas = (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top);
    return overlap > iou * (areas - overlap);
}
