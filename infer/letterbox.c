#include "infer/letterbox.h"

#include "base/box.h"
#include "base/memory.h"
#include "data/codec.h"

#include <math.h>

Letterbox letterbox_plan(int photo_width, int photo_height, int size, int stride) {
    Letterbox letterbox = {.photo_width = photo_width, .photo_height = photo_height};
    image_fit(photo_width, photo_height, size, &letterbox.width, &letterbox.height);
    letterbox.input_width = ROUND_UP(letterbox.width, stride);
    letterbox.input_height = ROUND_UP(letterbox.height, stride);
    letterbox.left = (letterbox.input_width - letterbox.width) / 2;
    letterbox.top = (letterbox.input_height - letterbox.height) / 2;
    return letterbox;
}

Letterbox letterbox_for(const Model *model, int photo_width, int photo_height, int size) {
    int width, height;
    if (model_input_shape(model, size, &width, &height))
        return (Letterbox){photo_width, photo_height, width, height, 0, 0, width, height};
    return letterbox_plan(photo_width, photo_height, size, graph_largest_stride(&model->graph));
}

Box letterbox_to_photo(const Letterbox *letterbox, Box box) {
    // Each axis has its own scale, since the scaled sides are whole numbers.
    double across = (double)letterbox->photo_width / letterbox->width, left = letterbox->left;
    double down = (double)letterbox->photo_height / letterbox->height, top = letterbox->top;
    return (Box){(float)((box.left - left) * across), (float)((box.top - top) * down),
                 (float)((box.right - left) * across), (float)((box.bottom - top) * down)};
}

Box letterbox_to_input(const Letterbox *letterbox, Box box) {
    float across = (float)letterbox->width / letterbox->photo_width, left = letterbox->left;
    float down = (float)letterbox->height / letterbox->photo_height, top = letterbox->top;
    return (Box){box.left * across + left, box.top * down + top, box.right * across + left, box.bottom * down + top};
}

bool letterbox_restore(const Letterbox *letterbox, Box *box) {
    *box = box_clip(letterbox_to_photo(letterbox, *box), letterbox->photo_width, letterbox->photo_height);
    return box->right > box->left && box->bottom > box->top;
}
