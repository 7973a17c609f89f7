// Where a detected fruit is, from a depth picture that is aligned with the photo.
#pragma once
#include "base/image.h"
#include "base/intrinsics.h"

#include <stddef.h>

typedef struct {
    const uint16_t *values; // borrowed; along the optical axis; 0 and 65535 are holes
    int width, height;      // the photo's
    size_t stride;          // bytes from one row to the next
    float scale;            // metres in one unit: 0.001 for millimetres
} DepthView;

typedef enum {
    PICK_OK,
    PICK_NO_DEPTH,  // too little of the fruit was measured
    PICK_AMBIGUOUS, // the box holds several surfaces, and none is clearly the fruit
} PickStatus;

// All but the status are NaN unless that is PICK_OK.
typedef struct {
    PickStatus status;
    float position[3]; // of the middle of the fruit's near side, in metres in the camera's frame
    float diameter;    // in metres, by the box's shorter side; a ball's centre is half of it further along the same ray
} Pick;

// Thread-safe, allocates nothing, and reads a bounded number of pixels however large the box is.
Pick pick_locate(const DepthView *depth, const Intrinsics *camera, Box box);

const char *pick_status_name(PickStatus status); // "ok", "no_depth" or "ambiguous"
