// The arithmetic of heat maps. Apart from their pictures and files, so that the library links nothing that draws.
#include "base/memory.h"
#include "infer/heatmap.h"

#include <string.h>

float heatmap_peak(const Heatmap *map) {
    float peak = 0;
    for (int i = 0; i < map->width * map->height; i++)
        peak = GREATER(peak, map->values[i]);
    return peak;
}

// The two cells that lie around a place.
typedef struct {
    int low, high;
    float share; // the high one's
} Between;

// For the centre of pixel `index`, on a side of `from` cells that reach from `start` to `end`.
static Between between_cells(int index, float start, float end, int from) {
    float place = GREATER(((float)index + 0.5F - start) * (float)from / (end - start) - 0.5F, 0);
    int low = (int)place;
    return (Between){low, LESSER(low + 1, from - 1), place - (float)low};
}

static float blend(const float *row, Between columns) {
    return row[columns.low] + columns.share * (row[columns.high] - row[columns.low]);
}

// `extent` is in cells of the target.
static void add_sampled(const Heatmap *map, Box extent, int width, int height, float *target) {
    float peak = heatmap_peak(map);
    for (int y = 0; peak > 0 && y < height; y++) {
        Between rows = between_cells(y, extent.top, extent.bottom, map->height);
        for (int x = 0; x < width; x++) {
            Between columns = between_cells(x, extent.left, extent.right, map->width);
            float upper = blend(map->values + rows.low * map->width, columns);
            float lower = blend(map->values + rows.high * map->width, columns);
            target[(size_t)y * width + x] += (upper + rows.share * (lower - upper)) / peak;
        }
    }
}

void heatmap_add_scaled(Heatmap *map, const Heatmap *other) {
    add_sampled(other, (Box){0, 0, map->width, map->height}, map->width, map->height, map->values);
}

void heatmap_sample(const Heatmap *map, int photo_width, int photo_height, float *heat) {
    memset(heat, 0, (size_t)photo_width * photo_height * sizeof *heat);
    add_sampled(map, map->extent, photo_width, photo_height, heat);
}
