// Takes a job through images, videos, cameras and streams, and writes what it draws on them.
#pragma once
#include "jobs/photos/results.h"
#include "jobs/photos/search.h"

// Where the photo in hand came from.
typedef struct {
    int index;          // of its input among the files, so all frames of a video share one
    const char *source; // as it may be shown: a stream's address has lost its password
    bool first;         // it starts a source, as every still does
    bool timed;         // it is a frame of a video, camera or stream; for a still the rest is zero
    bool live;          // of a camera or stream
    int64_t number;     // from 0, counting dropped frames too
    double time;        // in seconds since the source's first frame
    int64_t dropped;    // stale frames of a live source since the last visit
} PhotoFrame;

typedef struct {
    // The caller's; the rest starts as zero.
    const char *out; // the folder for results, or NULL
    bool originals;  // photos have their originals even without an `out`
    bool stills_only;
    int threads; // of the network; 0 for all cores
    bool on_gpu;

    PhotoFiles files;
    ResultFolder *results; // with an `out`
    PhotoFrame frame;      // during a visit

    int unread;             // inputs that failed
    VideoFormat format;     // of the video in hand
    char *written;          // the path of the last picture or video
    VideoWriter *recording; // of the source in hand
    double recorded_from;   // the time of its first frame
} Tour;

bool tour_open(Tour *tour, char *const *inputs, int count, Error *error); // the inputs must outlive it
void tour_close(Tour *tour);                                              // also after a failure

// Visits the photos in order, scaled for the search, while the next are decoded. The photo is borrowed, and a visit may
// draw on its original. An input that cannot be read is reported, and fails the tour at the end. A visit that fails
// ends it at once. During a video, SIGINT and SIGTERM end it in good order: as a success if the source is live.
typedef bool (*PhotoVisit)(void *context, Photo *photo, Error *error);
bool tour_run(Tour *tour, const Search *search, PhotoVisit visit, void *context, Error *error);

// For a fault of one input: says whether there are others to go on with, and if so logs it and adds to `count`.
bool tour_pass_over(const Tour *tour, int *count, const Error *error);

// From a visit: a path for one of the photo's results, as from result_folder_path.
char *tour_result_path(Tour *tour, const char *label, const char *extension, Error *error);

// From a visit, at most once: writes a drawn original as "OUT/STEM-LABEL.jpg" or ".png", or as the next frame of
// "OUT/STEM-LABEL.mp4". Returns that path, which is borrowed until the next call.
const char *tour_write(Tour *tour, const char *label, const Image *picture, Error *error);
