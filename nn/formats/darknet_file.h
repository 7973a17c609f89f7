// Darknet's files: NAME.weights, with NAME.cfg and the class names beside it.
#pragma once
#include "nn/model.h"

bool darknet_is_weights(const char *path); // by its name

// The cfg is NAME.cfg, or that without a suffix such as _final. The names are in NAME.names, or in the only .names file
// there that has one for each class; without any, the classes are numbered.
Model *darknet_read(const char *path, Error *error);

// From now on darknet_read takes the names from this file, in all threads. For --names; the path is borrowed.
void darknet_use_names(const char *path);

// The same, for weights that were given with a darknet cfg. Unless they have a cfg of their own they are taken to be of
// this one, for as many classes as their length tells.
Model *darknet_read_with(const char *path, Cfg *cfg, Error *error);

// A backbone, such as yolov4-tiny.conv.29, holds the first layers of any cfg that starts like it.
bool darknet_is_backbone(const char *path); // by its name
bool darknet_load_backbone(Model *model, const char *path, Error *error);

bool darknet_expresses(const Model *model); // whether it came from a darknet cfg

// The cfg that darknet needs for such a model: with the present widths, classes, anchors
// and input size. The caller frees it.
char *darknet_print_cfg(const Model *model);

// Fails for a model that darknet cannot express. `path` is where it would go.
bool darknet_check_writable(const Model *model, const char *path, Error *error);

// Writes NAME.weights, NAME.cfg and NAME.names, replacing any that exist.
bool darknet_write(const Model *model, const char *path, Error *error);

// NAME with another extension, such as ".cfg". The caller frees it.
char *darknet_companion(const char *path, const char *extension);
