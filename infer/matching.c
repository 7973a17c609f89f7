#include "infer/matching.h"

#include "base/memory.h"

// A label that a detection overlaps by at least the lowest threshold.
typedef struct {
    const Label *label;
    uint16_t *taken; // the thresholds at which a better detection has it
    double overlap;
} Candidate;

// Rounded as in pycocotools, which matters to boxes that lie exactly on a threshold.
static double threshold_at(int index) {
    return index == IOU_THRESHOLDS - 1 ? 0.95 : 0.5 + index * ((0.95 - 0.5) / (IOU_THRESHOLDS - 1));
}

static double box_area(Box box, double margin) {
    return ((double)box.right - box.left + margin) * ((double)box.bottom - box.top + margin);
}

// IoU or, for a crowd, the share of the detection that lies inside it. `margin` is 1 where pixels are inclusive.
static double overlap_of(Box box, const Label *label, double margin) {
    Box other = label->box;
    Box shared = {GREATER(box.left, other.left), GREATER(box.top, other.top), LESSER(box.right, other.right),
                  LESSER(box.bottom, other.bottom)};
    if (shared.right + margin <= shared.left || shared.bottom + margin <= shared.top)
        return 0;
    double area = box_area(shared, margin);
    return area / (box_area(box, margin) + (label->crowd ? 0 : box_area(other, margin) - area));
}

double label_overlap(Box box, const Label *label) {
    return overlap_of(box, label, 0);
}

// COCO: the best required label that is still free. Of equals, the last.
static const Candidate *best_free(const Candidate *candidates, int count, int bit) {
    const Candidate *best = NULL;
    for (const Candidate *next = candidates; next < candidates + count; next++)
        if (label_is_required(next->label) && !(*next->taken & bit) && (!best || next->overlap >= best->overlap))
            best = next;
    return best;
}

// YOLOv5 and VOC: the best single object, though it be taken or difficult.
static const Candidate *best_object(const Candidate *candidates, int count) {
    const Candidate *best = NULL;
    for (const Candidate *next = candidates; next < candidates + count; next++)
        if (!next->label->crowd && (!best || next->overlap > best->overlap))
            best = next;
    return best;
}

// Whether a detection that found nothing lies on something that need not be found.
static bool is_excused(Protocol protocol, const Candidate *candidates, int count, double threshold) {
    const Candidate *best = best_object(candidates, count);
    for (const Candidate *next = candidates; next < candidates + count; next++) {
        bool difficult = next->label->difficult && (protocol == PROTOCOL_COCO || next == best);
        if ((next->label->crowd || difficult || (next->label->aside && next == best)) && next->overlap >= threshold)
            return true;
    }
    return false;
}

static Verdict judge(Protocol protocol, float score, const Candidate *candidates, int count) {
    Verdict verdict = {.score = score};
    for (int index = 0; count && index < IOU_THRESHOLDS; index++) {
        int bit = 1 << index;
        double threshold = threshold_at(index);
        const Candidate *best =
            protocol == PROTOCOL_COCO ? best_free(candidates, count, bit) : best_object(candidates, count);
        if (best && best->overlap >= threshold && label_is_required(best->label) && !(*best->taken & bit)) {
            *best->taken |= bit;
            *(best->label->aside ? &verdict.ignored : &verdict.hit) |= bit;
        } else if (is_excused(protocol, candidates, count, threshold)) {
            verdict.ignored |= bit;
        }
    }
    return verdict;
}

void match_detections(Protocol protocol, const Detection *detections, int count, const Label *labels, int label_count,
                      Verdict *verdicts) {
    uint16_t *taken = NEW(uint16_t, label_count);
    Candidate *candidates = NEW(Candidate, label_count);
    for (int i = 0; i < count; i++) {
        int candidate_count = 0;
        for (int j = 0; j < label_count; j++) {
            if (labels[j].class_index != detections[i].class_index)
                continue;
            double overlap = overlap_of(detections[i].box, &labels[j], protocol == PROTOCOL_VOC);
            if (overlap >= threshold_at(0))
                candidates[candidate_count++] = (Candidate){&labels[j], &taken[j], overlap};
        }
        verdicts[i] = judge(protocol, detections[i].score, candidates, candidate_count);
    }
    free(candidates);
    free(taken);
}
