// The small detector, and its made-up input.
#include "jobs/selftest/network.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"

#include <math.h>

enum { TARGETS_PER_IMAGE = 6 };

static const char small_yolov5[] =
    "[net]\nsize=64\n"
    "[conv]\nname=stem\nfilters=8\nsize=6\nstride=2\npad=2\n"
    "[conv]\nname=down4\nfilters=16\nsize=3\nstride=2\n"
    "[c3]\nname=stage4\nfilters=16\nrepeats=2\n"
    "[conv]\nname=down8\nfilters=32\nsize=3\nstride=2\n"
    "[sppf]\nname=pool8\nfilters=32\nsize=5\n"
    "[conv]\nname=lateral8\nfilters=16\n"
    "[upsample]\nname=up4\nstride=2\n"
    "[concat]\nname=join4\nfrom=up4, stage4\n"
    "[c3]\nname=out4\nfilters=16\nrepeats=1\nshortcut=0\n"
    "[conv]\nname=reduce8\nfilters=16\nsize=3\nstride=2\n"
    "[concat]\nname=rejoin8\nfrom=reduce8, lateral8\n"
    "[c3]\nname=out8\nfilters=32\nrepeats=1\nshortcut=0\n"
    "[yolo]\nname=detect\nfrom=out4, out8\nanchors=4,5, 6,11, 12,8, 11,22, 23,16, 28,34\n";

static const char other_blocks[] =
    "[net]\nsize=64\n"
    "[focus]\nname=stem\nfilters=8\n"
    "[conv]\nname=stage4\nfilters=16\nsize=3\nstride=2\ndeformable=1\n"
    "[ca]\nname=lines4\n"
    "[conv]\nname=down8\nfilters=24\nsize=3\nstride=2\n"
    "[conv]\nname=each8\ngroups=depthwise\nsize=3\n"
    "[conv]\nname=thirds8\nfilters=24\ngroups=3\n"
    "[csp]\nname=stage8\nfilters=16\njoin_activation=silu\n"
    "[se]\nname=out8\nreduction=3\n"
    "[yolo]\nname=detect\nfrom=lines4, out8\nanchors=4,5, 6,11, 12,8, 11,22, 23,16, 28,34\n"
    "[widths]\nstem.conv=5\nstage4.conv=13\n";

static Model *scrambled_model(const char *start, const char *extra_cfg, int class_count, Error *error) {
    char *text = text_format("%s%s", start, extra_cfg);
    Model *model = model_from_text(text, "the self-test's model", class_count, NULL, error);
    free(text);
    if (model)
        selftest_scramble(model);
    return model;
}

Model *selftest_model(const char *extra_cfg, int class_count, Error *error) {
    return scrambled_model(small_yolov5, extra_cfg, class_count, error);
}

Model *selftest_blocks_model(Error *error) {
    return scrambled_model(other_blocks, "", 3, error);
}

void selftest_scramble(Model *model) {
    for (int index = 0; index < model->graph.parameter_count; index++) {
        const Parameter *parameter = &model->graph.parameters[index];
        Random random = random_stream(1, index);
        size_t count = shape_count(parameter->shape);
        double centre = parameter->role == ROLE_GAMMA || parameter->role == ROLE_VARIANCE ? 1 : 0;
        double spread = parameter->role == ROLE_WEIGHT ? sqrt(6.0 * parameter->shape.batch / (double)count) : 0.4;
        for (size_t i = 0; i < count; i++) {
            uint16_t rounded; // so that a back end loses nothing by rounding its weights
            type_store(TYPE_BF16, &rounded, 0, centre + random_uniform(&random, -spread, spread));
            model->values[parameter->offset + i] = (float)type_load(TYPE_BF16, &rounded, 0);
        }
    }
}

EngineOptions selftest_options(Purpose purpose, Type precision) {
    return (EngineOptions){
        .purpose = purpose,
        .batch = 2,
        .height = 40,
        .width = 56,
        .precision = precision,
        .detect = {0.1f, 0.45f, false, 30000, 50},
        .loss = {0.2f, 1, 0.3f, {4, 1, 0.4f}, 4},
        .most_targets = 64,
    };
}

static bool feed_targets(Engine *engine, const Model *model, const EngineOptions *options, Random *random,
                         Error *error) {
    int count = options->batch * TARGETS_PER_IMAGE;
    Target *targets = NEW(Target, count);
    for (int i = 0; i < count; i++) {
        double width = random_uniform(random, 3, 0.6 * options->width),
               height = random_uniform(random, 3, 0.6 * options->height);
        double left = random_uniform(random, 0, options->width - width),
               top = random_uniform(random, 0, options->height - height);
        Box box = {(float)left, (float)top, (float)(left + width), (float)(top + height)};
        targets[i] = (Target){box, random_below(random, model->graph.heads.class_count), i / TARGETS_PER_IMAGE};
    }
    bool set = engine_set_targets(engine, targets, count, error);
    free(targets);
    return set;
}

bool selftest_feed(Engine *engine, const Model *model, const EngineOptions *options, int step, Error *error) {
    Random random = random_stream(2, step);
    size_t size = shape_count((Shape){options->batch, options->height, options->width, 3});
    uint8_t *pixels = allocate(size, 1);
    for (size_t i = 0; i < size; i++)
        pixels[i] = (uint8_t)random_below(&random, 256);
    bool written = engine_write_pixels(engine, pixels, error);
    free(pixels);
    return written && (options->purpose != PURPOSE_TRAIN || feed_targets(engine, model, options, &random, error));
}

void selftest_head_gradients(const Engine *engine, int level_count, float **gradients) {
    for (int level = 0; level < level_count; level++) {
        Random random = random_stream(3, level);
        size_t count = shape_count(engine_head_shape(engine, level));
        gradients[level] = NEW(float, count);
        for (size_t i = 0; i < count; i++)
            gradients[level][i] = (float)random_uniform(&random, -1, 1);
    }
}
