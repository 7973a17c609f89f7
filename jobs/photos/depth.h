// Each photo's depth picture, and where in it the detections are.
#pragma once
#include "infer/detector.h"
#include "infer/pick.h"
#include "jobs/photos/camera.h"
#include "jobs/photos/files.h"

typedef struct {
    // The caller's; the rest starts as zero.
    const char *given; // a file or a folder; NULL for no depth
    double scale;      // metres in one unit
    PhotoCamera camera;

    char **paths; // for each input its depth picture, or NULL
    int path_count;
} DepthJob;

// Pairs the inputs with their depth pictures, and takes those off the list. Does nothing if none were given.
bool depth_open(DepthJob *job, PhotoFiles *files, Error *error);
void depth_close(DepthJob *job); // also after a failure

// A pick for each detection in the still at `index`. The caller frees them. A failure concerns that photo alone.
Pick *depth_locate(const DepthJob *job, const PhotoFiles *files, int index, Detections found, Error *error);
