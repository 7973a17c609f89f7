#include "tests/support/library_frames.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const char *written(Model *model, const char *name) {
    Error error;
    const char *path = scratch_path(name);
    assert_true(model_write(model, path, &error));
    model_free(model);
    return path;
}

const char *spots_file(bool quantised) {
    Model *model = spots_model();
    int first = 0;
    while (!node_may_be_int8(&model->graph.nodes[first]))
        first++;
    if (quantised)
        model_set_spreads(model, first, (Spread[]){{0, 1, 0}, {0, 1, 0}, {0, 1, 0}});
    return written(model, quantised ? "spots-int8.safetensors" : "spots.safetensors");
}

const char *narrow_file(const char *path) {
    Error error;
    Cfg *cfg = model_read_cfg(path, 0.0625, &error);
    assert_non_null(cfg);
    Model *model = model_build(cfg, 2, (char *[]){"trunk", "person"}, &error);
    assert_non_null(model);
    cfg_free(cfg);
    model_initialize(model, 1);
    model->size = 64;
    return written(model, path_name(path));
}

static espalier_image grey_frame(int width, int height) {
    size_t stride = (size_t)width * 3 + 7;
    return (espalier_image){memset(allocate(height, stride), 90, height * stride), width, height, stride, ESPALIER_BGR};
}

espalier_image noise_frame(int width, int height, uint64_t seed) {
    espalier_image image = grey_frame(width, height);
    Random random = random_stream(seed, 0);
    for (size_t i = 0; i < height * image.stride; i++)
        ((uint8_t *)image.pixels)[i] = (uint8_t)random_bits(&random);
    return image;
}

espalier_image spots_frame(int width, int height, const Detection *spots, int count) {
    espalier_image image = grey_frame(width, height);
    for (const Detection *spot = spots; spot != spots + count; spot++)
        for (int y = (int)spot->box.top; y < (int)spot->box.bottom; y++)
            for (int x = (int)spot->box.left; x < (int)spot->box.right; x++) {
                uint8_t *pixel = memset((uint8_t *)image.pixels + y * image.stride + 3 * x, 0, 3);
                pixel[spot->class_index == SPOT_RED ? 2 : 0] = (uint8_t)(255 * spot->score);
            }
    return image;
}

espalier_options cpu_options(int threads, float confidence) {
    espalier_options options;
    espalier_default_options(&options, sizeof options);
    options.device = ESPALIER_DEVICE_CPU;
    options.threads = threads;
    options.confidence = confidence;
    return options;
}
