#pragma once
#include "train/worker.h"

// Draws this process's first training images as the network sees them, with their boxes.
bool preview_draw(Worker *worker, const char *path, Error *error);
