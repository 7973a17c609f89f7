// Grad-CAM: where in a layer the evidence for some detections lies. The score that is explained is the sum of their
// objectness x class probability. One picture for a whole photo takes photo_read (with the original), explainer_look,
// explainer_map with no choice, and heatmap_write_picture.
#pragma once
#include "infer/detector.h"
#include "infer/heatmap.h"

// How a layer's values are weighted before they are summed over the channels and cut off at zero.
typedef enum {
    METHOD_GRADCAM,  // by the channel's mean gradient
    METHOD_LAYERCAM, // by each value's own gradient, where that is positive
    METHOD_HIRESCAM, // by each value's own gradient
    METHOD_COUNT
} Method;

typedef struct Explainer Explainer;

// `layer` names a layer of the cfg; NULL explains each detection at the input of the head that made it.
Explainer *explainer_create(Device *device, const Model *model, const DetectorOptions *options, const char *layer,
                            Error *error);
void explainer_free(Explainer *explainer);

// Gives the same detections as a Detector.
bool explainer_look(Explainer *explainer, const Photo *photo, Detections *found, Error *error);

// Explains those of the last look's detections that `chosen` marks, or all if it is NULL. With none, the map is zero.
// Maps from several heads' inputs are each scaled to a peak of 1, and added on the finest of their grids.
// The values are borrowed until the next call. Neither this nor a look allocates for a known input shape.
bool explainer_map(Explainer *explainer, Method method, const bool *chosen, Heatmap *map, Error *error);
