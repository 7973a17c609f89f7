// Which images a data set's faults concern. Such an image is no sample: without all its boxes it would teach the
// model that objects are background.
#pragma once
#include "data/readers/reading.h"

// Marks the entries that pairing or classes_settle found fault with. The other steps mark their own.
void refusals_settle(Reading *reading);

// Lists the refused entries as left out. It is a fault of the set at `path` if that empties it, or one of its splits.
void refusals_skip(Reading *reading, const char *path);
