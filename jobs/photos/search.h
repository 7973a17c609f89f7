// A model, and what is looked for with it.
#pragma once
#include "base/memory.h"
#include "infer/detector.h"

typedef struct {
    Model *model;
    DetectorOptions options; // the defaults, until the caller changes them
    bool *wanted;            // for each class
    Reusable selected;
} Search;

// Wants every class. A `size` of 0 is the model's.
bool search_open(Search *search, const char *path, int size, Error *error);
void search_close(Search *search); // a zeroed one too

// Wants only these: names in any case, with commas between.
bool search_narrow(Search *search, const char *classes, Error *error);

// Those of the wanted classes, borrowed until the next call.
Detections search_select(Search *search, Detections found);
