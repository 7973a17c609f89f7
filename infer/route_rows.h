// Which of the trunks make the two rows beside the camera, if any do. Private to the route.
#pragma once
#include "infer/route_fit.h"

typedef struct {
    Corridor corridor;
    int trunks[2]; // in the left row and in the right
} Rows;

// Returns NULL, or a static phrase that says why there are none.
const char *rows_find(const Feet *feet, Rows *rows);

// The slope, as in a Corridor, of the line on the ground that runs along the rows and under the camera.
float slope_under_camera(const Lens *lens, const Corridor *corridor);
