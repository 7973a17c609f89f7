// Files that a command is asked to write.
#pragma once
#include "data/dataset.h"
#include "nn/model.h"

// Makes the file's folder. Fails if the path is a folder, lies inside `dataset` (which may be NULL), or exists and
// may not be overwritten. Call it before the work, so that none is wasted.
bool output_file_prepare(const char *path, bool overwrite, const Dataset *dataset, Error *error);

// The same for the three files of darknet_write, after checking that darknet can express the model.
bool output_darknet_prepare(const Model *model, const char *path, bool overwrite, const Dataset *dataset, Error *error);
