// --skip-bad and --labelled-on, which options_parse gives to every command that takes DATA.
#pragma once
#include "cli/options.h"
#include "data/dataset.h"

void data_options(Parser *parser);

// What the command line said. What a data set is opened without is kept for data_report_skipped.
DatasetOptions data_reading(void);

// dataset_open with those options.
Dataset *data_open(const char *path, bool decode_images, Error *error);

// For photos that are no data set: with --skip-bad, takes those that cannot be decoded out of `paths` and lists them.
// Returns how many are left.
int data_skip_photos(char **paths, int count);

// Adds `skipped` to the first JSON result of a command that was told to skip, or did.
void data_report_skipped(json_t *result);

json_t *problem_json(const Problem *problem);
json_t *skipped_json(const Problems *problems); // the images left out, and the faults that were skipped
