// The training loss of images that are run for their detections. Its terms are means over all the images at once, so
// they do not depend on how those are batched.
#pragma once
#include "data/dataset.h"
#include "infer/photo.h"

// The labels that training would use, in pixels of the input. `class_map` leads from the data's classes to the
// model's. The caller frees the items.
Targets targets_of_sample(const Sample *sample, const Letterbox *letterbox, const int *class_map);

// Adds an image's matches to `loss->whole_matches`.
void loss_count_matches(const Heads *heads, const Letterbox *letterbox, Targets targets, LossSettings *loss);
