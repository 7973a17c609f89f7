// Which pixels of a map each pixel of its summary stands for: see OP_REDUCE in nn/graph/kinds.h.
#pragma once
#include "nn/graph/kinds.h"
#include "nn/graph/tensor.h"
#include "nn/math/real.h"

// Evenly spaced pixels of one image.
typedef struct {
    int first, step, count;
    float scale;
} Region;

FORMULA Shape summary_shape(Attributes summary, Shape map) {
    Shape shape = {map.batch, 1, summary.rows || summary.columns ? map.height + map.width : 1, map.channels};
    return shape;
}

FORMULA Region summary_region(Attributes summary, Shape map, int place) {
    Region whole = {0, 1, map.height * map.width, 1};
    Region row = {place * map.width, 1, summary.rows ? map.width : 0, 1};
    Region column = {place - map.height, map.width, summary.columns ? map.height : 0, 1};
    Region region = !summary.rows && !summary.columns ? whole : place < map.height ? row : column;
    if (summary.mean && region.count)
        region.scale = 1 / (float)region.count;
    return region;
}

// The one or two pixels of the summary whose regions hold a pixel of the map.
typedef struct {
    int count, places[2];
    float scales[2];
} Holders;

FORMULA Holders summary_holders(Attributes summary, Shape map, int y, int x) {
    int column = map.height + x, first = summary.rows ? y : summary.columns ? column : 0;
    Holders holders = {summary.rows && summary.columns ? 2 : 1,
                       {first, column},
                       {summary_region(summary, map, first).scale, summary_region(summary, map, column).scale}};
    return holders;
}
