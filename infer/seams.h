// A grid of overlapping tiles, and the merging of what was detected in them.
#pragma once
#include "base/image.h"

// Tiles are spread evenly from edge to edge, so that all have one shape. They are numbered along the rows.
typedef struct {
    int sides[2]; // of the photo; each pair is across, then down
    int tile[2];  // no larger than the photo
    int counts[2];
} TileGrid;

// Neighbours share at least `overlap`, which is at most a half, of `side`.
TileGrid tile_grid_plan(int width, int height, int side, float overlap);
Box tile_grid_box(const TileGrid *grid, int tile);

static inline int tile_grid_count(const TileGrid *grid) {
    return grid->counts[0] * grid->counts[1];
}

typedef struct Seams Seams;

// `pixel` is the side of a pixel of a tile's input, in pixels of the photo. `iou` is that of NMS.
Seams *seams_create(const TileGrid *grid, float pixel, float iou);

// Takes each tile's detections in turn, in the tile's own pixels, and last those of the whole photo.
void seams_add(Seams *seams, const Detection *detections, int count);

// One detection for each object, best first, in pixels of the photo. Frees `seams`; the caller frees the result.
Detection *seams_merge(Seams *seams, int *count);

void seams_free(Seams *seams); // instead of merging
