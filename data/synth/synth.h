// A synthetic data set of orchard rows, as LabelImg would save it. docs/synth.md describes the files.
#pragma once
#include "base/error.h"

#include <stdint.h>

typedef struct {
    int count;
    int width; // the height is three quarters of it
    uint64_t seed;
} SynthOptions;

typedef struct {
    int trunks, people;
    int difficult; // of both
} SynthTotals;

// The folder must be empty or absent. An image depends only on the seed, its number and the width.
bool synth_write(const char *folder, const SynthOptions *options, SynthTotals *totals, Error *error);
