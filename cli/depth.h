// --depth and its options: each photo's depth picture, and where in it the detections are.
#pragma once
#include "cli/camera.h"
#include "cli/photo_files.h"
#include "infer/detector.h"
#include "infer/pick.h"

// Starts as zero.
typedef struct {
    const char *given; // a file or a folder; NULL without the option
    double scale;
    CameraOption camera;

    char **paths; // for each input its depth picture, or NULL
    int path_count;
} DepthJob;

void depth_options(Parser *parser, DepthJob *job);
bool depth_check_usage(DepthJob *job, Parser *parser, Error *error); // after options_parse

// Pairs the inputs with their depth pictures. Does nothing without the option.
bool depth_open(DepthJob *job, PhotoFiles *files, Error *error);
void depth_close(DepthJob *job); // also after a failure

// A pick for each detection in the still at `index`. The caller frees them. A failure concerns that photo alone.
Pick *depth_locate(const DepthJob *job, const PhotoFiles *files, int index, Detections found, Error *error);

// Adds position, diameter and position_status to a detection's JSON.
void pick_add_json(const Pick *pick, json_t *detection);
void pick_print(const Pick *pick); // the same for people, without a line's end
