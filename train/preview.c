#include "train/preview.h"

#include "base/memory.h"
#include "data/draw.h"
#include "train/schedule.h"

enum { PICTURED_IMAGES = 32 };

bool preview_draw(Worker *worker, const char *path, Error *error) {
    int own = worker->stepper.share.count, size = worker->recipe->size, target_count = 0;
    int batches = LESSER(DIVIDE_UP(PICTURED_IMAGES, own), loader_batch_count(worker->loader));
    size_t batch_bytes = (size_t)own * size * size * 3;
    uint8_t *pixels = NEW(uint8_t, batches * batch_bytes + IMAGE_SLACK);
    Target *targets = NULL;
    Augmentation augmentation = schedule_augmentation(worker->recipe, 0);
    bool ok = true;
    for (int index = 0; ok && index < batches; index++) {
        Batch batch;
        ok = loader_batch(worker->loader, &augmentation, 0, index, &batch, error) &&
             stepper_render(&worker->stepper, &batch, pixels + index * batch_bytes, error);
        for (int i = 0; ok && i < batch.target_count; i++) {
            Target target = batch.targets[i];
            target.image += index * own;
            if (target.image < PICTURED_IMAGES)
                APPEND(targets, target_count, target);
        }
    }
    ok = ok && draw_batch(pixels, LESSER(batches * own, PICTURED_IMAGES), size, targets, target_count,
                          worker->model->class_names, path, error);
    free(pixels);
    free(targets);
    return ok;
}
