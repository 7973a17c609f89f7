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

// In cells, from the cell's corner.
FORMULA float head_centre(float probability) {
    return 2 * probability - 0.5f;
}

FORMULA float head_size(float probability, float anchor) {
    return 4 * probability * probability * anchor;
}

// No objectness or class logit at or under this can give a score above `confidence`.
FORMULA float detect_logit_floor(float confidence) {
    return confidence > 0 ? logf(confidence / fmaxf(1 - confidence, 1e-3f)) - 0.01f : -INFINITY;
}

// In input pixels, from one anchor's logits.
FORMULA Box detect_box(const Heads *heads, int level, int row, int column, int anchor, const float *logits) {
    const float *sides = head_anchor(heads, level, anchor);
    float stride = (float)heads->strides[level];
    float x = (head_centre(head_probability(logits[0])) + (float)column) * stride;
    float y = (head_centre(head_probability(logits[1])) + (float)row) * stride;
    float width = head_size(head_probability(logits[2]), sides[0]);
    float height = head_size(head_probability(logits[3]), sides[1]);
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
