// A detector with known answers. Each cell of 8x8 input pixels that is red or blue is one detection of that class,
// exactly as large as the cell. Red scores higher. Its size is 64, and its one head reads the layer "colours".
#pragma once
#include "tests/support/small_model.h"

enum { SPOTS_SIZE = 64, SPOT_RED = 0, SPOT_BLUE = 1 };

Model *spots_model(void);

// A grey picture with the detections' boxes filled in their colours.
void spots_write(const char *path, int width, int height, const Detection *spots, int count);
