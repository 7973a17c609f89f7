// Pictures of a data set's boxes as they were read, on the upright images.
#pragma once
#include "data/dataset.h"

// Writes at most `most` JPEG files into `folder`, under the samples' names, and replaces any that are there. They are
// spread evenly over the set, after photos with an EXIF rotation have taken up to half of the places.
bool preview_write(const Dataset *dataset, const char *folder, int most, Error *error);
