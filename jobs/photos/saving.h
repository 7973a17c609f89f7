// The photos of a tour, with what was found in them as labels that can be corrected and trained on.
#pragma once
#include "data/label_folder.h"
#include "jobs/photos/tour.h"

// Starts as zero.
typedef struct {
    LabelStyle style;
    char **class_names, *origin;
    int class_count;
    LabelFolder *folder; // made for the first image, so that a run that fails before it can be repeated
    char *saved;         // the path of the last image
} Saving;

// Before any work: fails unless `out` is a folder in which no input or label is at risk.
bool saving_check_folder(const char *out, char *const *inputs, int count, Error *error);

void saving_open(Saving *saving, LabelStyle style, const Search *search, const char *model_path);

// From a visit, into the tour's `out`. Returns the saved image's path, which is borrowed until the next call.
const char *saving_add(Saving *saving, const Tour *tour, const Photo *photo, Detections found, Error *error);

// Also after a failure, so that what was saved can be used, and if it was never opened.
bool saving_close(Saving *saving, Error *error);
