// `detect --save`: the photos, with what was found in them as labels that can be corrected and trained on.
#pragma once
#include "cli/photo_job.h"
#include "data/label_folder.h"

enum { SAVE_NOTHING = -1 };

// Starts as zero.
typedef struct {
    int style; // a LabelStyle, or SAVE_NOTHING

    char **class_names, *origin;
    int class_count;
    LabelFolder *folder; // made for the first image, so that a run that fails before it can be repeated
    char *saved;         // the path of the last image
} Saving;

void saving_option(Parser *parser, Saving *saving);

// After options_parse, and before any work: fails unless `out` is a folder in which no input or label is at risk.
bool saving_check(const Saving *saving, const char *out, Parser *parser, Error *error);

// After photo_job_open. Does nothing without the option.
void saving_open(Saving *saving, const PhotoJob *job, const char *model_path);

// From a visit. Returns the saved image's path, which is borrowed until the next call.
const char *saving_add(Saving *saving, const PhotoJob *job, int index, const Photo *photo, Detections found,
                       Error *error);

// Also after a failure, so that what was saved can be used.
bool saving_close(Saving *saving, Error *error);
