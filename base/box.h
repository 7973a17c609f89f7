#pragma once
#include "base/image.h"
#include "base/memory.h"

// Zero for a box that runs backwards.
static inline float box_area(Box box) {
    return GREATER(box.right - box.left, 0) * GREATER(box.bottom - box.top, 0);
}

static inline float edge_clip(float edge, int side) {
    return LESSER(GREATER(edge, 0), (float)side);
}

// The part of it that lies in a picture.
static inline Box box_clip(Box box, int width, int height) {
    return (Box){edge_clip(box.left, width), edge_clip(box.top, height), edge_clip(box.right, width),
                 edge_clip(box.bottom, height)};
}
