// The options that `detect`, `route` and `gradcam` share, and what they open.
#pragma once
#include "cli/compute.h"
#include "jobs/photos/camera.h"
#include "jobs/photos/tour.h"

// Starts as zero.
typedef struct {
    const char *classes;
    double confidence, iou;
    int size;
    bool json;
    Compute compute;
    Search search;
    Tour tour;
} PhotoJob;

// Declares all but --out, whose meaning differs. That goes to the tour.
void photo_job_options(Parser *parser, PhotoJob *job);

// The parser's arguments are the model and the inputs.
bool photo_job_open(PhotoJob *job, Parser *parser, Error *error);
void photo_job_close(PhotoJob *job); // also after a failure

// Parts of photo_job_open, for a command with several models. The search still lacks the device's precision.
bool photo_job_open_search(const PhotoJob *job, Parser *parser, const char *path, Search *search, Error *error);
bool photo_job_open_device(PhotoJob *job, Error *error);

// --intrinsics. The second comes after options_parse.
void camera_option(Parser *parser, PhotoCamera *camera);
bool camera_option_read(Parser *parser, PhotoCamera *camera, Error *error);
