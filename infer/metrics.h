// Scores detections against labels. docs/eval.md defines the protocols.
#pragma once
#include "infer/matching.h"

extern const char *const protocol_names[PROTOCOL_COUNT];

typedef struct {
    double precision, recall, f1, map50, map50_95;
    int label_count; // without difficult objects and crowds
} Scores;

typedef struct Evaluation {
    Scores all;      // the mean over the classes that have labels
    Scores *classes; // in the model's order
    int image_count;
    Protocol protocol;
    double confidence; // where the mean F1 peaks: precision, recall and F1 are read there
    double losses[3];  // box, object and class, if an Evaluator was asked for them

    struct Evaluation *parts; // if tags were asked for, one for each of their values
    int part_count;
    const char *tag, *value; // of a part
} Evaluation;

void evaluation_free(Evaluation *evaluation);

enum { COCO_MOST_DETECTIONS = 100 }; // for each image and class

// Keeps eight bytes for each detection.
typedef struct Tally Tally;

Tally *tally_create(Protocol protocol, int class_count);
void tally_free(Tally *tally);
void tally_lift_limit(Tally *tally); // COCO_MOST_DETECTIONS no longer holds

// One image. Detections come best first, with scores from 0 to 1; equal scores count in the order they were added.
void tally_add(Tally *tally, const Detection *detections, int count, const Label *labels, int label_count);

Evaluation tally_evaluate(Tally *tally);

enum { CURVE_POINTS = 334 };

// One class's at IoU 0.5, in even steps from 0 to 1. Zero without labels.
typedef struct {
    float precision[CURVE_POINTS]; // by recall: the best there or at any higher recall
    float f1[CURVE_POINTS];        // by confidence
} Curves;

Curves tally_curves(Tally *tally, int class_index);
