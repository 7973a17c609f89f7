// What `detect`, `route` and `gradcam` share: their options, and a model that is run over images, videos,
// cameras and streams.
#pragma once
#include "cli/compute.h"
#include "cli/photo_files.h"
#include "infer/detector.h"

// Where the photo in hand came from.
typedef struct {
    const char *source; // as it may be shown: a stream's address has lost its password
    bool first;         // it starts a source, as every still does
    bool timed;         // it is a frame of a video, camera or stream; for a still the rest is zero
    bool live;          // of a camera or stream
    int64_t number;     // from 0, counting dropped frames too
    double time;        // in seconds since the source's first frame
    int64_t dropped;    // stale frames of a live source since the last visit
} PhotoFrame;

// Starts as zero.
typedef struct {
    const char *out, *classes;
    double confidence, iou;
    int size;
    bool json;
    bool originals; // photos have their originals even without an `out`
    Compute compute;

    // Set by photo_job_open.
    Model *model;
    DetectorOptions options;
    bool *wanted; // for each class
    PhotoFiles files;

    // Set by photo_job_run for each visit.
    PhotoFrame frame;
    VideoFormat format;     // of the video in hand
    char *written;          // the path of the last picture or video
    VideoWriter *recording; // of the source in hand
    double recorded_from;   // the time of its first frame
} PhotoJob;

// Declares all but --out, whose meaning differs.
void photo_job_options(Parser *parser, PhotoJob *job);

// The parser's arguments are the model and the inputs.
bool photo_job_open(PhotoJob *job, Parser *parser, Error *error);
void photo_job_close(PhotoJob *job); // also after a failure

// The part of those two that concerns the model: it, the wanted classes, and the options but for their precision.
bool photo_job_read_model(PhotoJob *job, Parser *parser, const char *path, Error *error);
void photo_job_free_model(PhotoJob *job);

// Visits the photos in order while the next are decoded; they have their originals if there is an `out`. `index` is
// that of the input in `files`, so all frames of a video share one. The photo is borrowed, and a visit may draw on its
// original. An input that cannot be read is reported, and fails the job at the end. A visit that fails ends it at once.
// During a video, SIGINT and SIGTERM end the job in good order: as a success if the source is live.
typedef bool (*PhotoVisit)(void *context, int index, Photo *photo, Error *error);
bool photo_job_run(PhotoJob *job, PhotoVisit visit, void *context, Error *error);

// From a visit, at most once: writes a drawn original as "OUT/STEM-LABEL.jpg" or ".png", or as the next frame of
// "OUT/STEM-LABEL.mp4". Returns that path, which is borrowed until the next call.
const char *photo_job_write(PhotoJob *job, int index, const char *label, const Image *picture, Error *error);

// Those of the wanted classes. The caller frees them.
Detection *photo_job_select(const PhotoJob *job, Detections found, int *count);

// A photo's line of results: file, width, height and detections[]; for a frame also frame and time, and if it is live,
// dropped.
json_t *photo_job_json(const PhotoJob *job, int index, const Photo *photo, Detections found);

// What starts a photo's report for people: "FILE (WxH)" or "FILE, frame N at T s (WxH)", without a line's end.
void photo_job_print_source(const PhotoJob *job, const Photo *photo);

// That and the detections.
void photo_job_print(const PhotoJob *job, int index, const Photo *photo, Detections found);

// Its parts: the first line, and a detection's line without its end.
void photo_job_print_count(const PhotoJob *job, int index, const Photo *photo, int count);
void photo_job_print_detection(const PhotoJob *job, const Detection *item);
