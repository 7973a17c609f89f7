// Scores detections, wherever they come from, on a whole subset and on each of its tags' values at once.
#pragma once
#include "data/split.h"
#include "data/tags.h"
#include "infer/metrics.h"

enum { MOST_SCORED_DETECTIONS = 300 }; // of one image

typedef struct {
    Protocol protocol;
    int class_count;      // of the detections
    const int *class_map; // from the data's classes to those (-1 drops the label); NULL keeps them
    const Tags *by;       // or NULL
    bool lifted;          // a class may have any number of an image's detections, whatever the protocol
} ScoringRules;

// The detections of one image that count: `most`, or the usual number if that is 0.
int scored_detections(int most);

// Warns if images have more objects than detections count, so that not even a perfect detector could find them all.
void scoring_check_limits(const Subset *samples, Protocol protocol, int most);

typedef struct Scorer Scorer;

// The data set and what the rules point to must outlive it.
Scorer *scorer_create(const Subset *samples, const ScoringRules *rules, Error *error);
void scorer_free(Scorer *scorer);

// Takes each image of the subset once. Detections come best first.
void scorer_add(Scorer *scorer, const Sample *sample, const Detection *detections, int count);

// Its parts follow the order of the tags and of their values, and borrow their names. A value that none of the images
// has gets no part.
Evaluation scorer_evaluate(Scorer *scorer);
