#pragma once
#include "base/error.h"
#include "base/image.h"
#include "data/problems.h"

typedef enum { SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST, SPLIT_NONE } Split;

typedef struct {
    Box box; // pixels of the upright image, inside it, with an area
    int class_index;
    bool difficult; // neither a miss nor a false alarm
    bool crowd;     // COCO: any number of detections may fall inside it
    bool occluded;  // as the labeller marked it
    bool aside;     // in scoring a subset of objects: it is of another, so it and its detections do not count
} Label;

typedef struct {
    char *path;        // opens from the current folder
    char *name;        // relative to the data set, so it survives a move
    int width, height; // upright
    Label *labels;
    int label_count;
    Split split;
    char *coco_file; // the COCO file that lists it, or NULL
    int coco_place;  // among that file's images
} Sample;

typedef struct {
    char *root;      // the folder that holds the data, into which nothing may be written
    Sample *samples; // sorted by name
    int sample_count;
    char **class_names;
    int class_count;
    char *base; // the absolute folder from which the samples' names start
} Dataset;

enum { PROMPT_BYTES = 64 << 20 }; // under a second of decoding

// The picture on which rotated photos were labelled, where a label does not show it.
typedef enum { LABELLED_ON_AUTO, LABELLED_ON_UPRIGHT, LABELLED_ON_STORED, LABELLED_ON_COUNT } LabelledOn;
extern const char *const labelled_on_names[LABELLED_ON_COUNT];

typedef struct {
    bool decode_images; // decode every image, so that broken and identical ones are found now; else only read headers
    bool promptly;      // with that: past PROMPT_BYTES of images, decode only those that may have been cut off
    bool skip_bad;      // decode every image, and go on without those that are refused or whose labels are
    LabelledOn labelled_on;
    Problems *skipped; // NULL, or where dataset_open adds what it went on without
} DatasetOptions;

// What the error says of a folder of photos alone.
#define NOTHING_IS_LABELLED "none of its images has a label;"

// Reads a folder or a description file. Warnings are logged; any fault is an error that names its file.
Dataset *dataset_open(const char *path, const DatasetOptions *options, Error *error);

// The same, but it logs nothing and goes on past faults: `problems`, zeroed by the caller, gets all that is wrong,
// sorted. The result holds the images that were not refused, and is fit for use only if there is no fault.
Dataset *dataset_inspect(const char *path, const DatasetOptions *options, Problems *problems);

void dataset_free(Dataset *dataset);

// Fails if `path` (which need not exist) lies inside the data set.
bool dataset_check_output(const Dataset *dataset, const char *path, Error *error);

// The same where no data set was given: fails if the folder, or one around it, holds images together with labels.
bool folder_check_outside_data(const char *folder, Error *error);

// For each of the data set's classes, the index of the same name in `names`, or -1. The caller frees it.
int *dataset_match_classes(const Dataset *dataset, char *const *names, int count);
