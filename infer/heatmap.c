#include "infer/heatmap.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/draw.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static size_t cell_count(const Heatmap *map) {
    return (size_t)map->width * map->height;
}

// Sampled at the pixels' centres, or on a coarser grid for a large photo.
HeatShare heatmap_share(const Heatmap *map, int photo_width, int photo_height, const Box *boxes, int count) {
    enum { MOST_STEPS = 1024 };
    int columns = LESSER(photo_width, MOST_STEPS), rows = LESSER(photo_height, MOST_STEPS);
    float across = (float)photo_width / (float)columns, down = (float)photo_height / (float)rows;
    Box extent = map->extent;
    double total = 0, heat = 0, area = 0;
    for (int row = 0; row < rows; row++) {
        float y = ((float)row + 0.5F) * down;
        bool inside[MOST_STEPS] = {0};
        for (const Box *box = boxes; box != boxes + count; box++)
            for (int column = GREATER((int)ceilf(box->left / across - 0.5F), 0);
                 y >= box->top && y < box->bottom && column < columns && ((float)column + 0.5F) * across < box->right;
                 column++)
                inside[column] = true;
        for (int column = 0; column < columns; column++) {
            float x = ((float)column + 0.5F) * across;
            float value = heat_at(map->values, map->width, map->height,
                                  (x - extent.left) / (extent.right - extent.left) * (float)map->width,
                                  (y - extent.top) / (extent.bottom - extent.top) * (float)map->height);
            total += value;
            heat += inside[column] ? value : 0;
            area += inside[column];
        }
    }
    return (HeatShare){total > 0 ? heat / total : NAN, area / (columns * rows)};
}

char *heat_share_text(HeatShare share) {
    return isnan(share.heat)
               ? text_copy("no heat")
               : text_format("labels: %.0f%% of the heat, %.0f%% of the area", 100 * share.heat, 100 * share.area);
}

// The caller frees them.
static float *scaled_to_peak(const Heatmap *map) {
    float peak = heatmap_peak(map), *heat = NEW(float, cell_count(map));
    for (size_t i = 0; peak > 0 && i < cell_count(map); i++)
        heat[i] = map->values[i] / peak;
    return heat;
}

bool heatmap_exhibit(const Heatmap *map, Exhibit exhibit, Gallery *gallery, Error *error) {
    float *heat = scaled_to_peak(map);
    exhibit.heat = heat;
    exhibit.heat_width = map->width;
    exhibit.heat_height = map->height;
    exhibit.heat_extent = map->extent;
    bool ok = gallery_add(gallery, &exhibit, error);
    free(heat);
    return ok;
}

bool heatmap_write_picture(const Heatmap *map, const Image *photo, Detections boxes, char *const *class_names,
                           const char *path, Error *error) {
    Image picture;
    if (!image_create(&picture, photo->width, photo->height, error))
        return false;
    memcpy(picture.pixels, photo->pixels, (size_t)photo->width * photo->height * 3);
    float *heat = scaled_to_peak(map);
    draw_heat(&picture, heat, map->width, map->height, map->extent);
    draw_detections_over_heat(&picture, boxes.items, boxes.count, class_names);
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
