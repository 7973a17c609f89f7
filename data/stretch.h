// Samples as a model sees them that stretches every photo to one shape.
#pragma once
#include "data/split.h"

// The same samples, each `width` x `height` with its labels moved to match; images are scaled as they are read. A width
// of 0 leaves them as they are. The data set must outlive the result.
Subset subset_stretch(const Subset *samples, int width, int height);
void subset_free_stretched(Subset *stretched);
