#include "infer/heatmap.h"

#include "base/files.h"
#include "base/memory.h"
#include "data/codec.h"
#include "data/draw.h"

#include <stdio.h>
#include <string.h>

static size_t cell_count(const Heatmap *map) {
    return (size_t)map->width * map->height;
}

float heatmap_peak(const Heatmap *map) {
    float peak = 0;
    for (size_t i = 0; i < cell_count(map); i++)
        peak = GREATER(peak, map->values[i]);
    return peak;
}

// The two cells of a side of `from` that lie around the centre of cell `index` on a side of `to`.
typedef struct {
    int low, high;
    float share; // the high one's
} Between;

static Between between_cells(int index, int to, int from) {
    float place = GREATER(((float)index + 0.5F) * (float)from / (float)to - 0.5F, 0);
    int low = (int)place;
    return (Between){low, LESSER(low + 1, from - 1), place - (float)low};
}

static float blend(const float *row, Between columns) {
    return row[columns.low] + columns.share * (row[columns.high] - row[columns.low]);
}

void heatmap_add_scaled(Heatmap *map, const Heatmap *other) {
    float peak = heatmap_peak(other);
    for (int y = 0; peak > 0 && y < map->height; y++) {
        Between rows = between_cells(y, map->height, other->height);
        for (int x = 0; x < map->width; x++) {
            Between columns = between_cells(x, map->width, other->width);
            float upper = blend(other->values + rows.low * other->width, columns);
            float lower = blend(other->values + rows.high * other->width, columns);
            map->values[y * map->width + x] += (upper + rows.share * (lower - upper)) / peak;
        }
    }
}

bool heatmap_write_picture(const Heatmap *map, const Image *photo, Detections boxes, char *const *class_names,
                           const char *path, Error *error) {
    Image picture;
    if (!image_create(&picture, photo->width, photo->height, error))
        return false;
    memcpy(picture.pixels, photo->pixels, (size_t)photo->width * photo->height * 3);
    float peak = heatmap_peak(map), *heat = NEW(float, cell_count(map));
    for (size_t i = 0; peak > 0 && i < cell_count(map); i++)
        heat[i] = map->values[i] / peak;
    draw_heat(&picture, heat, map->width, map->height, map->extent);
    draw_detections(&picture, boxes.items, boxes.count, class_names);
    bool ok = image_write(path, &picture, error);
    free(heat);
    free(picture.pixels);
    return ok;
}

// Version 1.0 of the format: a magic string, the length of a Python dictionary, the dictionary padded with spaces to
// a newline, and the values.
bool heatmap_write_array(const Heatmap *map, const char *path, Error *error) {
    enum { PREAMBLE = 10, HEADER = 128 };
    const char preamble[PREAMBLE] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER - PREAMBLE, 0};
    size_t size = HEADER + cell_count(map) * sizeof(float);
    char *bytes = allocate(size, 1);
    memcpy(bytes, preamble, PREAMBLE);
    int end =
        PREAMBLE + snprintf(bytes + PREAMBLE, HEADER - PREAMBLE,
                            "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", map->height, map->width);
    memset(bytes + end, ' ', (size_t)(HEADER - end));
    bytes[HEADER - 1] = '\n';
    memcpy(bytes + HEADER, map->values, size - HEADER);
    bool ok = file_write(path, bytes, size, error);
    free(bytes);
    return ok;
}
