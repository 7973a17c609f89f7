// Finds the image that another file means by a path, a name or a stem.
#pragma once
#include "data/dataset.h"
#include "data/table.h"

enum { FOUND_NONE = -1, FOUND_SEVERAL = -2 };

typedef struct {
    Table exact;   // from the samples' names
    Table names;   // from their keys, in lower case
    Table endings; // from the ends of their absolute paths, likewise
    Table shared;  // the endings that several have
} SampleFinder;

SampleFinder sample_finder_create(const Dataset *dataset);
void sample_finder_free(SampleFinder *finder);

// A sample's index, or one of the two above. `named` is the end of the sample's path or, if it was written on another
// machine, ends with the sample's name. `*parts` gets how many parts of the two paths agree.
int sample_find(const SampleFinder *finder, const char *named, int *parts);
