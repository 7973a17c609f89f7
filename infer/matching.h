// Decides which detections of one image found a label.
#pragma once
#include "data/dataset.h"

typedef enum { PROTOCOL_COCO, PROTOCOL_YOLOV5, PROTOCOL_VOC, PROTOCOL_COUNT } Protocol;

enum { IOU_THRESHOLDS = 10 }; // 0.50, 0.55 ... 0.95

// A bit for each threshold. A detection that is neither a hit nor ignored is a false alarm.
typedef struct {
    float score;
    uint16_t hit, ignored;
} Verdict;

static inline bool label_is_required(const Label *label) {
    return !label->difficult && !label->crowd;
}

// Detections come best first, and each gets a verdict.
void match_detections(Protocol protocol, const Detection *detections, int count, const Label *labels, int label_count,
                      Verdict *verdicts);

// IoU or, for a crowd, the share of the box that lies inside it.
double label_overlap(Box box, const Label *label);
