#include "train/stepper.h"

#include "base/log.h"
#include "base/memory.h"
#include "train/teacher.h"

// Validation and the kernels' own scratch memory need the rest.
static const double USABLE_SHARE = 0.85;

static EngineOptions engine_options(Type precision, const Model *model, const Model *teacher, const Recipe *recipe,
                                    int images, int size) {
    return (EngineOptions){.purpose = PURPOSE_TRAIN,
                           .batch = images,
                           .height = size,
                           .width = size,
                           .precision = precision,
                           .loss = recipe_loss(recipe, &model->graph.heads, size),
                           .optimizer = recipe->optimizer,
                           .most_targets = 1,
                           .teacher = teacher,
                           .distill = recipe->distill};
}

bool stepper_plan(Device *device, Type precision, const Model *model, const Model *teacher, const Recipe *recipe,
                  int *images, Error *error) {
    if (teacher && !teacher_check(teacher, model, error))
        return false;
    size_t room = (size_t)(USABLE_SHARE * (double)device->free_bytes(device)), bytes = 0;
    for (*images = recipe->batch; *images > 0; (*images)--) {
        if (recipe->batch % *images)
            continue;
        EngineOptions options = engine_options(precision, model, teacher, recipe, *images, recipe->size);
        if (!engine_measure(device, model, &options, &bytes, error))
            return false;
        if (bytes <= room)
            return true;
    }
    size_t needed = bytes;
    int stride = graph_largest_stride(&model->graph);
    for (int size = recipe->size - stride; size > 0; size -= stride) {
        EngineOptions options = engine_options(precision, model, teacher, recipe, 1, size);
        if (!engine_measure(device, model, &options, &bytes, error))
            return false;
        if (bytes <= room)
            return FAIL(error,
                        "training on one image of size %d needs %zu MB, and %s has %zu MB for it; --size %d fits",
                        recipe->size, needed >> 20, device->name, room >> 20, size);
    }
    return FAIL(error, "this model needs at least %zu MB to train, and %s has %zu MB for it; choose a smaller one",
                bytes >> 20, device->name, room >> 20);
}

bool stepper_open(Stepper *stepper, Device *device, Type precision, const Model *model, const Model *teacher,
                  const Recipe *recipe, int most_targets, Error *error) {
    *stepper = (Stepper){.size = recipe->size};
    if (!stepper_plan(device, precision, model, teacher, recipe, &stepper->images, error))
        return false;
    stepper->parts = recipe->batch / stepper->images;
    if (stepper->parts > 1)
        log_note(
            "a batch of %d does not fit in memory, so it runs in %d parts of %d; batch norm sees one part at a time",
            recipe->batch, stepper->parts, stepper->images);
    EngineOptions options = engine_options(precision, model, teacher, recipe, stepper->images, recipe->size);
    options.most_targets = GREATER(most_targets, 1);
    stepper->targets = NEW(Target, options.most_targets);
    stepper->engine = engine_create(device, model, &options, error);
    return stepper->engine != NULL;
}

void stepper_close(Stepper *stepper) {
    if (stepper->engine)
        engine_free(stepper->engine);
    free(stepper->targets);
    *stepper = (Stepper){0};
}

bool stepper_run(Stepper *stepper, const Batch *batch, StepSettings step, Error *error) {
    for (int part = 0, next = 0; part < stepper->parts; part++) {
        int first = part * stepper->images, count = 0;
        for (; next < batch->target_count && batch->targets[next].image < first + stepper->images; next++) {
            stepper->targets[count] = batch->targets[next];
            stepper->targets[count++].image -= first;
        }
        StepSettings own = step;
        own.restart = step.restart && part == 0;
        own.apply = step.apply && part == stepper->parts - 1;
        if (!engine_compose(stepper->engine, batch->compositions + first, error) ||
            !engine_set_targets(stepper->engine, stepper->targets, count, error) ||
            !engine_set_step(stepper->engine, &own, error) || !engine_run(stepper->engine, error))
            return false;
    }
    return true;
}

bool stepper_render(Stepper *stepper, const Batch *batch, uint8_t *pixels, Error *error) {
    size_t image_bytes = (size_t)stepper->size * stepper->size * 3;
    for (int first = 0; first < stepper->parts * stepper->images; first += stepper->images)
        if (!engine_compose(stepper->engine, batch->compositions + first, error) ||
            !engine_read_pixels(stepper->engine, pixels + first * image_bytes, error))
            return false;
    return true;
}
