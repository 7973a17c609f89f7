#pragma once
#include "base/error.h"
#include "data/gallery.h"
#include "infer/detector.h"

typedef struct {
    int width, height;
    float *values;                   // rows, not negative
    Box extent;                      // the grid's outer edges, in pixels of the photo: it covers the padding too
    const char *layers[MOST_LEVELS]; // where it was taken; borrowed from the model
    int layer_count;
} Heatmap;

float heatmap_peak(const Heatmap *map);

// Adds a map of the same extent, scaled to a peak of 1 and sampled bilinearly.
void heatmap_add_scaled(Heatmap *map, const Heatmap *other);

// One value for each pixel of the photo, scaled as in a picture: the map's peak is 1.
void heatmap_sample(const Heatmap *map, int photo_width, int photo_height, float *heat);

// Shares of the photo that lie inside one or more of some boxes.
typedef struct {
    double heat; // of the map as it is drawn, so without the padding; NaN if it has none
    double area; // what an even map would score
} HeatShare;

HeatShare heatmap_share(const Heatmap *map, int photo_width, int photo_height, const Box *boxes, int count);
char *heat_share_text(HeatShare share); // the caller frees it

// Adds the exhibit to the gallery, under the map.
bool heatmap_exhibit(const Heatmap *map, Exhibit exhibit, Gallery *gallery, Error *error);

// A copy of the photo under the map, scaled to its peak, and under the boxes. PNG or JPEG, by the path's extension.
bool heatmap_write_picture(const Heatmap *map, const Image *photo, Detections boxes, char *const *class_names,
                           const char *path, Error *error);

// The values, as a NumPy file of float32 with shape (height, width).
bool heatmap_write_array(const Heatmap *map, const char *path, Error *error);
