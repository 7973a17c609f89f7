#include "train/taylor.h"

#include "base/log.h"
#include "base/memory.h"
#include "prune/scores.h"
#include "train/stepper.h"

#include <omp.h>

enum { BATCH = 8, BATCHES = 32, CACHE_BYTES = 512 << 20 };

float *taylor_scores(Device *device, Type precision, const Model *model, const Subset *samples, uint64_t seed,
                     Error *error) {
    Recipe recipe = recipe_defaults();
    recipe.batch = BATCH;
    recipe.size = model->size;
    int *class_map = dataset_match_classes(samples->dataset, model->class_names, model->graph.heads.class_count);
    Loader *loader = loader_create(samples, &(LoaderOptions){.size = model->size,
                                                             .batch = BATCH,
                                                             .seed = seed,
                                                             .threads = omp_get_max_threads(),
                                                             .cache_bytes = CACHE_BYTES,
                                                             .class_map = class_map});
    float *scores = NEW(float, model->graph.value_count), *gradients = NEW(float, model->graph.value_count);
    Stepper stepper;
    bool ok = stepper_open(&stepper, device, precision, model, NULL, &recipe,
                           loader_most_targets(loader, &recipe.augmentation), error);
    for (int number = 0, per_epoch = loader_batch_count(loader); ok && number < BATCHES; number++) {
        log_progress((double)number / BATCHES, "scoring channels");
        Batch batch;
        ok = loader_batch(loader, &recipe.augmentation, number / per_epoch, number % per_epoch, &batch, error) &&
             stepper_run(&stepper, &batch, (StepSettings){.restart = true}, error) &&
             engine_save_vectors(stepper.engine, STORE_GRADIENTS, gradients, error);
        if (ok)
            scores_add_taylor(model, gradients, scores);
    }
    log_progress_end();
    stepper_close(&stepper);
    loader_free(loader);
    free(class_map);
    free(gradients);
    if (ok)
        return scores;
    free(scores);
    return NULL;
}
