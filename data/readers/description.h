// A file that describes a data set: darknet's .data, or YOLOv5's data.yaml.
#pragma once
#include "data/readers/reading.h"

typedef struct {
    char *base;                // data.yaml's `path`, or NULL
    Names sources[SPLIT_NONE]; // for each split, folders and lists of images, as written
    Names classes;             // or:
    char *class_file;
    double class_count;   // as declared; zero if it is not
    int keypoint_numbers; // from kpt_shape or task; see Entry
} Description;

bool is_description(const char *path); // by its extension

// Fills a zeroed description, which must be freed also after a failure.
bool description_parse(const char *path, Description *description, Error *error);
void description_free(Description *description);

// Gives the entries in and below a folder what a description says of keypoints.
void description_tell_keypoints(const Description *description, const char *folder, Reading *reading);

// Adds the images, labels and classes that it names. With `confined`, relative paths start only from its own folder.
bool description_follow(Reading *reading, const char *path, Description *description, bool confined, Error *error);
