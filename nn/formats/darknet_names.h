#pragma once
#include "nn/model.h"

// Names the classes of a model that was read from `weights_path`, as darknet_read says.
bool darknet_name_classes(Model *model, const char *weights_path, Error *error);
