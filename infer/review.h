// What a model gets right and wrong on labelled images: its scores, their curves, and each object's fate.
#pragma once
#include "infer/evaluate.h"

static const float REVIEW_CONFIDENCE = 0.25F; // objects' fates are those of the detections above it, at IoU 0.5

enum { MOST_MISTAKES = 8 };

// An object's class and that of its detection, in the model's numbers. NONE stands for the background.
typedef struct {
    int labelled, detected;
} Pairing;

// A label that no detection of its class found, or a detection that found no label of its class.
typedef struct {
    const Sample *sample;
    Box box;
    int class_index;
    float score;   // a miss's is that of the best detection of its class on it, however low, or 0
    int other;     // the class that it was taken for, or that it really is; or NONE
    float overlap; // a false alarm's greatest with a label of its class
} Mistake;

// The worst first, and at most one from an image.
typedef struct {
    Mistake items[MOST_MISTAKES];
    int count;
} Mistakes;

typedef struct {
    Evaluation evaluation;
    Curves *curves; // for each class; zero for one without labels
    Pairing *pairings;
    int pairing_count;
    Mistakes misses; // the lowest score is the worst, then the largest share of the image
    Mistakes alarms; // the highest score is the worst
} Review;

// The review is freed also after a failure.
bool review_model(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
                  Review *review, Error *error);
void review_free(Review *review);

// Adds one image's pairings and mistakes. Detections come best first, and the labels have the model's classes.
void review_image(Review *review, const Sample *sample, Detections found);
