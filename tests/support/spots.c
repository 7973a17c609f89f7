#include "tests/support/spots.h"

#include "base/text.h"
#include "data/codec.h"
#include "nn/math/detect.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

Model *spots_model(void) {
    enum { FILTERS = 8, TAPS = 8 * 8 };
    Model *model = model_of_text("[net]\nsize=64\n"
                                 "[conv]\nname=colours\nfilters=8\nsize=8\nstride=8\npad=0\n"
                                 "batch_normalize=0\nactivation=relu\n"
                                 "[yolo]\nname=detect\nanchors=8,8\n",
                                 2, 0);
    memset(model->values, 0, model->graph.value_count * sizeof(float));
    for (int spot = SPOT_RED; spot <= SPOT_BLUE; spot++) {
        free(model->class_names[spot]);
        model->class_names[spot] = text_copy(spot == SPOT_RED ? "red" : "blue");
    }
    float *colours = values_named(model, "colours.conv.weight"), *head = values_named(model, "detect.m.0.weight");
    for (int spot = SPOT_RED; spot <= SPOT_BLUE; spot++) {
        for (int tap = 0; tap < TAPS; tap++) {
            float *pixel = colours + (spot * TAPS + tap) * 3;
            pixel[2 * spot] = 1.0F / TAPS;
            pixel[1] = -1.0F / TAPS;
        }
        head[FIELD_OBJECT * FILTERS + spot] = spot == SPOT_RED ? 13 : 12;
        head[(BOX_FIELDS + spot) * FILTERS + spot] = 14;
    }
    float *biases = values_named(model, "detect.m.0.bias");
    biases[FIELD_OBJECT] = biases[BOX_FIELDS + SPOT_RED] = biases[BOX_FIELDS + SPOT_BLUE] = -10;
    return model;
}

void spots_write(const char *path, int width, int height, const Detection *spots, int count) {
    Error error;
    Image image;
    assert_true(image_create(&image, width, height, &error));
    memset(image.pixels, 90, (size_t)width * height * 3);
    for (int i = 0; i < count; i++)
        for (int y = (int)spots[i].box.top; y < (int)spots[i].box.bottom; y++)
            for (int x = (int)spots[i].box.left; x < (int)spots[i].box.right; x++) {
                uint8_t *pixel = memset(image.pixels + (y * width + x) * 3, 0, 3);
                pixel[2 * spots[i].class_index] = 255;
            }
    assert_true(image_write(path, &image, &error));
    free(image.pixels);
}
