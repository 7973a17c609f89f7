// Finds objects in photos of any shape.
#pragma once
#include "infer/photo.h"
#include "nn/engine.h"

typedef struct {
    int size; // the same as the photos were read at
    Type precision;
    DetectSettings settings;
    bool one_engine; // keep none for shapes that have gone by, where they will not come again

    // With room for a batch's targets, each run also measures the loss on them.
    int most_targets;
    LossSettings loss;
} DetectorOptions;

// Confidence 0.25, NMS IoU 0.45, each box's best class only, and at most 1,000 detections.
DetectorOptions detector_defaults(int size, Type precision);

// Best first, in pixels of the photo and inside it. Borrowed until the next run of what made them.
typedef struct {
    const Detection *items;
    int count;
} Detections;

// The score under which the limit on detections may have left some out, or 0 if it was not reached.
float detections_missing_under(Detections found, const DetectSettings *settings);

typedef struct Detector Detector;

// The model must outlive it.
Detector *detector_create(Device *device, const Model *model, const DetectorOptions *options, Error *error);
void detector_free(Detector *detector);

// Later runs use these values, in the model's layout. They are borrowed until the next call.
void detector_load(Detector *detector, const float *values);

bool detector_run(Detector *detector, const Photo *photo, Detections *found, Error *error);

// `count` photos with one input shape, on an engine for `batch` of them; `found` gets an entry for each.
bool detector_run_batch(Detector *detector, const Photo *photos, int count, int batch, Detections *found, Error *error);

// The box, object and class loss of the last run.
const double *detector_losses(const Detector *detector);
