// What `detect` and `gradcam` share: their options, and a model that is run over image files.
#pragma once
#include "cli/compute.h"
#include "cli/photo_files.h"
#include "infer/detector.h"

// Starts as zero.
typedef struct {
    const char *out, *classes;
    double confidence, iou;
    int size;
    bool json;
    Compute compute;

    // Set by photo_job_open.
    Model *model;
    DetectorOptions options;
    bool *wanted; // for each class
    PhotoFiles files;
} PhotoJob;

// Declares all but --out, whose meaning differs.
void photo_job_options(Parser *parser, PhotoJob *job);

// The parser's arguments are the model and the inputs.
bool photo_job_open(PhotoJob *job, Parser *parser, Error *error);
void photo_job_close(PhotoJob *job); // also after a failure

// The part of those two that concerns the model: it, the wanted classes, and the options but for their precision.
bool photo_job_read_model(PhotoJob *job, Parser *parser, const char *path, Error *error);
void photo_job_free_model(PhotoJob *job);

// Visits the photos in order while the next are decoded; they have their originals if there is an `out`. An image that
// cannot be read is reported, and fails the job at the end. A visit that fails ends it at once.
typedef bool (*PhotoVisit)(void *context, int index, Photo *photo, Error *error);
bool photo_job_run(PhotoJob *job, PhotoVisit visit, void *context, Error *error);

// Those of the wanted classes. The caller frees them.
Detection *photo_job_select(const PhotoJob *job, Detections found, int *count);

// A photo's line of results: file, width, height and detections[].
json_t *photo_job_json(const PhotoJob *job, int index, const Photo *photo, Detections found);

// The same for people.
void photo_job_print(const PhotoJob *job, int index, const Photo *photo, Detections found);
