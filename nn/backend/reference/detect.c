// Decodes every box, sorts them all, and suppresses greedily.
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

#include <string.h>

typedef struct {
    double low[2], high[2]; // (horizontal, vertical)
    float score;
    int class_index, order;
} Candidate;

typedef struct {
    Candidate *items;
    int count;
} Candidates;

static Candidate decode_box(const Heads *heads, int level, View head, size_t row, int anchor) {
    size_t cell[] = {row % head.shape.width, row / head.shape.width % head.shape.height};
    int first = anchor * (BOX_FIELDS + heads->class_count);
    Candidate box = {0};
    for (int axis = 0; axis < 2; axis++) {
        double from_middle = (logistic(view_get(head, row, first + axis)) - 0.5) * head_centre_span(heads, level);
        double centre = ((double)cell[axis] + 0.5 + from_middle) * heads->strides[level];
        double logit = view_get(head, row, first + 2 + axis);
        double factor =
            heads->exponential_sizes[level] ? exp(fmin(logit, REFERENCE_SIZE_CAP)) : pow(2 * logistic(logit), 2);
        double size = factor * heads->anchors[(level * heads->anchor_count + anchor) * 2 + axis];
        box.low[axis] = centre - size / 2;
        box.high[axis] = centre + size / 2;
    }
    return box;
}

static void add_candidates(const Context *context, int level, View head, size_t row, int anchor, Candidates *found) {
    int classes = context->heads.class_count, first_class = anchor * (BOX_FIELDS + classes) + BOX_FIELDS, best = 0;
    for (int i = 1; i < classes; i++)
        if (view_get(head, row, first_class + i) > view_get(head, row, first_class + best))
            best = i;
    Candidate candidate = decode_box(&context->heads, level, head, row, anchor);
    double objectness = logistic(view_get(head, row, first_class - 1));
    for (int i = 0; i < classes; i++) {
        if (i != best && !context->detect.every_class)
            continue;
        candidate.score = (float)(objectness * logistic(view_get(head, row, first_class + i)));
        candidate.class_index = i;
        candidate.order = found->count;
        if (candidate.score > context->detect.confidence)
            APPEND(found->items, found->count, candidate);
    }
}

static int best_first(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return a->score > b->score ? -1 : a->score < b->score ? 1 : a->order - b->order;
}

static double overlap_ratio(const Candidate *a, const Candidate *b) {
    double overlap = 1, area_a = 1, area_b = 1;
    for (int axis = 0; axis < 2; axis++) {
        overlap *= fmax(0, fmin(a->high[axis], b->high[axis]) - fmax(a->low[axis], b->low[axis]));
        area_a *= a->high[axis] - a->low[axis];
        area_b *= b->high[axis] - b->low[axis];
    }
    return overlap / (area_a + area_b - overlap);
}

// Moves the survivors to the front, and counts them.
static int suppress(DetectSettings settings, Candidates found) {
    int kept = 0;
    qsort(found.items, found.count, sizeof *found.items, best_first);
    for (int i = 0; i < LESSER(found.count, settings.most_candidates) && kept < settings.most_detections; i++) {
        bool covered = false;
        for (int j = 0; j < kept && !covered; j++)
            covered = found.items[j].class_index == found.items[i].class_index &&
                      overlap_ratio(&found.items[j], &found.items[i]) > settings.iou;
        if (!covered)
            found.items[kept++] = found.items[i];
    }
    return kept;
}

static int detect_image(const Context *context, const View *heads, int image, Detection *detections) {
    Candidates found = {0};
    for (int level = 0; level < context->heads.level_count; level++) {
        Shape shape = heads[level].shape;
        for (size_t row = row_at(shape, image, 0, 0); row < row_at(shape, image + 1, 0, 0); row++)
            for (int anchor = 0; anchor < context->heads.anchor_count; anchor++)
                add_candidates(context, level, heads[level], row, anchor, &found);
    }
    int count = found.items ? suppress(context->detect, found) : 0;
    memset(detections, 0, context->detect.most_detections * sizeof *detections);
    for (int i = 0; i < count; i++) {
        Candidate kept = found.items[i];
        Box box = {(float)kept.low[0], (float)kept.low[1], (float)kept.high[0], (float)kept.high[1]};
        detections[i] = (Detection){box, kept.score, kept.class_index};
    }
    free(found.items);
    return count;
}

void reference_detect(const Context *context, const Call *call) {
    Detection *detections = call->outputs[0].data;
    int *counts = call->outputs[1].data;
    for (int image = 0; image < call->inputs[0].shape.batch; image++)
        counts[image] =
            detect_image(context, call->inputs, image, detections + (size_t)image * context->detect.most_detections);
}
