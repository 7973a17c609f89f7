// Distillation: the label loss's three terms at one level, with a teacher's outputs in place of the labels.
// Every slot (one anchor of one cell) counts as a match, weighted by how far it is trusted.
#pragma once
#include "nn/math/loss.h"

// The teacher's objectness, less 0.01: background, where its boxes and classes mean nothing, gets no trust.
FORMULA float distill_trust(float object_logit) {
    const float least = 0.01f, least_logit = -4.59511985f;
    return object_logit > least_logit ? head_probability(object_logit) - least : 0;
}

// What one summand of each term weighs in the gradient.
typedef struct {
    float terms[LOSS_TERMS];
} DistillWeights;

// `trust` is the sum over the level's `cells` in the whole batch. It stands in for the number of matches.
FORMULA DistillWeights distill_weights(const Heads *heads, const LossSettings *loss, const DistillSettings *distill,
                                       int level, size_t cells, float trust, float scale) {
    float matched = scale / fmaxf(trust, 1);
    DistillWeights weights = {{distill->box * matched, distill->object * scale, distill->classes * matched}};
    for (int term = 0; term < LOSS_TERMS; term++)
        weights.terms[term] *= loss_weight(heads, loss, level, term, 1, cells);
    return weights;
}

// The slope of 1 - CIoU between the student's box and the teacher's.
FORMULA float distill_box_slope(const Heads *heads, int level, int anchor, int field, const float *logits,
                                const float *taught) {
    Match match = {0, 0, {0, 0}, {0, 0}, {0, 0}, head_decoding(heads, level)};
    for (int axis = 0; axis < 2; axis++) {
        match.anchor[axis] = head_anchor(heads, level, anchor)[axis] / (float)heads->strides[level];
        match.centre[axis] = head_centre(match.decoding, taught[axis]);
        match.size[axis] = head_size(match.decoding, taught[2 + axis], match.anchor[axis]);
    }
    float slopes[4];
    loss_ciou(logits, &match, slopes);
    return -slopes[field];
}

// The gradient of one field of a slot, from the student's logits for that slot and the teacher's.
FORMULA float distill_gradient(const Heads *heads, const DistillWeights *weights, int level, int anchor, int field,
                               const float *logits, const float *taught) {
    float weight = weights->terms[TERM_OBJECT];
    if (field != FIELD_OBJECT)
        weight = weights->terms[field < FIELD_OBJECT ? TERM_BOX : TERM_CLASS] * distill_trust(taught[FIELD_OBJECT]);
    if (weight == 0)
        return 0;
    if (field < FIELD_OBJECT)
        return weight * distill_box_slope(heads, level, anchor, field, logits, taught);
    return weight * (head_probability(logits[field]) - head_probability(taught[field]));
}
