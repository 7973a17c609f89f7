// A photo's detections as results on stdout. `picks` is NULL, or has one for each detection.
#pragma once
#include "infer/pick.h"
#include "jobs/photos/tour.h"

#include <jansson.h>

// file, width and height; for a frame also frame and time, and if it is live, dropped.
json_t *photo_json(const PhotoFrame *frame, const Photo *photo);

json_t *detections_json(const Model *model, Detections found, const Pick *picks);

// Both for people: a line for the photo, and one for each detection.
void photo_print(const PhotoFrame *frame, const Photo *photo, const Model *model, Detections found, const Pick *picks);
