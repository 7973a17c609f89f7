// Darknet's own cfgs, of the YOLOv3 and YOLOv4 families. Layer N, counted from 0 as darknet does, is section N + 1 and
// is named by its kind and number: conv_0, route_3.
#pragma once
#include "nn/blocks/builder.h"

typedef struct {
    int width, height;
    bool letterboxed; // photos keep their proportions, and are not stretched
} DarknetInput;

bool darknet_read_input(Cfg *cfg, DarknetInput *input, Error *error);

// One [yolo] section.
typedef struct {
    int class_count, anchor_count;
    float anchors[2 * MOST_ANCHORS]; // those of its mask
    float span;
    bool new_coords;
} DarknetHead;

bool darknet_read_head(Section *section, DarknetHead *head, Error *error);

// The classes= on which every [yolo] must agree. darknet_build does not go by it.
bool darknet_class_count(Cfg *cfg, int *count, Error *error);

// Passes over the keys that only steer darknet's training, and fails on any that asks for arithmetic that we lack.
bool darknet_check_keys(Section *section, Error *error);

// As network_build. The convolution before a [yolo] gets the filters that `class_count` needs.
bool darknet_build(Cfg *cfg, DarknetInput input, int class_count, Graph *graph, Error *error);

Name darknet_conv_name(int layer);
