// Where a photo lies in the network's input: scaled to a long side of `size`, and centred in the smallest input whose
// sides are multiples of the stride.
#pragma once
#include "base/image.h"
#include "nn/model.h"

#include <stdbool.h>

typedef struct {
    int photo_width, photo_height;
    int width, height; // once scaled
    int left, top;     // the padding; an odd pixel goes right or down
    int input_width, input_height;
} Letterbox;

Letterbox letterbox_plan(int photo_width, int photo_height, int size, int stride);

// The same at the model's stride, except that a darknet model may stretch the photo to fill its input.
Letterbox letterbox_for(const Model *model, int photo_width, int photo_height, int size);

// From pixels of the input to pixels of the photo. The result may reach outside.
Box letterbox_to_photo(const Letterbox *letterbox, Box box);

Box letterbox_to_input(const Letterbox *letterbox, Box box); // the other way

// To the photo, in place and clipped to the photo. False if nothing of the box is left.
bool letterbox_restore(const Letterbox *letterbox, Box *box);
