// A model as the tree of modules that YOLOv5 saves, for torch_save.
#pragma once
#include "nn/model.h"
#include "tests/support/torch_writer.h"

json_t *parse(const char *text); // JSON, with single quotes

// That member, which is added if need be: an object of that class, or a dictionary for NULL.
json_t *child(json_t *parent, const char *key, const char *class_name);

// Sets what a path such as "model/yaml/head/0/2" names.
void change(json_t *root, const char *path, json_t *value);

// The whole-model object for `model`, whose cfg must say what `yaml` does. Each value takes `spread` places.
json_t *network_of(const Model *model, const char *yaml, Type type, int spread);
