// How a run reads its data set. --skip-bad and --labelled-on are recorded in its folder, with a signature of what they
// gave, so that it is resumed with the same images and boxes or not at all.
#pragma once
#include "train/run.h"

#define READING_FILE "reading.json"
#define SKIPPED_FILE "skipped.txt"

// A resumed run takes the options that it began with.
Dataset *run_data_open(const RunRequest *request, RunReading *reading, Error *error);

// Writes the two files above, unless the data was read in the default way.
bool run_data_record(const Run *run, Error *error);
