#pragma once
#include "nn/model.h"

// A YOLOv5 .pt file, as an ordinary model.
Model *yolov5_read(const char *path, Error *error);
