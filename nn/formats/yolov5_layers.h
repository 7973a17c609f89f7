// The layers of a YOLOv5 model's yaml, named as in cfg/yolov5.cfg, and the cfg that builds them.
#pragma once
#include "nn/formats/pickle.h"
#include "nn/graph/graph.h"

// Those before MODULE_UPSAMPLE have filters.
typedef enum {
    MODULE_CONV,
    MODULE_FOCUS,
    MODULE_C3,
    MODULE_CSP,
    MODULE_SPPF,
    MODULE_SPP,
    MODULE_UPSAMPLE,
    MODULE_CONCAT,
    MODULE_DETECT
} ModuleKind;

typedef struct {
    ModuleKind kind;
    char name[32];
    int sources[MOST_OPERANDS], source_count; // earlier layers, or NONE for the image
    int filters, repeats;                     // nominal: before the multiples
    int size, stride, pad, shortcut;
    int pools[MOST_OPERANDS - 1], pool_count; // SPP's
    const char *join_activation;              // BottleneckCSP's, as a cfg's word
    int total_stride;                         // of its output
} YoloLayer;

enum { MOST_YOLO_LAYERS = 256 };

// The last layer is the only MODULE_DETECT.
typedef struct {
    double depth_multiple, width_multiple;
    const char *activation; // as a cfg's word. The yaml does not show activations, so the caller sets them.
    YoloLayer layers[MOST_YOLO_LAYERS];
    int count;
} YoloLayers;

bool yolo_layers_read(const Pickled *yaml, YoloLayers *network, Error *error);

// Takes the anchors from `heads`. The caller frees the text.
char *yolo_layers_print(const YoloLayers *network, const Heads *heads, int size);
