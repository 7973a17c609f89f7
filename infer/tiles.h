// Finds small objects in a large photo by detecting in overlapping tiles of it, and large ones in the whole.
#pragma once
#include "base/memory.h"
#include "infer/detector.h"

enum { MOST_TILES = 10000 }; // of one photo

typedef struct {
    int side;      // in pixels of the photo, which are scaled to the detector's size; 0 for no tiles
    float overlap; // the least share of a tile that its neighbour has too; at most a half
} Tiling;

// The batch, of at most `most`, that leaves the fewest places of the last one empty for the fewest runs.
static inline int even_batch(int count, int most) {
    return DIVIDE_UP(count, DIVIDE_UP(count, most));
}

typedef struct Tiler Tiler;

// The detector, which was made with that model and those options, must outlive it. Up to `batch` tiles run at once.
Tiler *tiler_create(Detector *detector, const Model *model, const DetectorOptions *options, Tiling tiling, int batch);
void tiler_free(Tiler *tiler);

// The detector's limit on detections holds for each tile, and there is none for the photo. A photo that fits in one
// tile is detected as usual; any other needs its original. `name` is for messages.
bool tiler_run(Tiler *tiler, const Photo *photo, const char *name, Detections *found, Error *error);

// The highest score at which that limit cut off a tile's detections in the last run, or 0 if it did not.
float tiler_lost_score(const Tiler *tiler);
