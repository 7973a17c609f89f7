#include "train/taylor.h"

#include "base/memory.h"
#include "prune/batches.h"
#include "prune/scores.h"
#include "train/stepper.h"

enum { BATCH = 8 };

typedef struct {
    const Model *model;
    Stepper stepper;
    float *gradients, *scores;
} Scoring;

static bool score_batch(void *context, const Batch *batch, int number, Error *error) {
    (void)number;
    Scoring *scoring = context;
    if (!stepper_run(&scoring->stepper, batch, (StepSettings){.restart = true}, error) ||
        !engine_save_vectors(scoring->stepper.engine, STORE_GRADIENTS, scoring->gradients, error))
        return false;
    scores_add_taylor(scoring->model, scoring->gradients, scoring->scores);
    return true;
}

float *taylor_scores(Device *device, Type precision, const Model *model, const Subset *samples, uint64_t seed,
                     Error *error) {
    Recipe recipe = recipe_defaults();
    recipe.batch = BATCH;
    recipe.size = model->size;
    int *class_map = dataset_match_classes(samples->dataset, model->class_names, model->graph.heads.class_count);
    Loader *loader = batches_open(samples, model, BATCH, seed, class_map);
    float *scores = NEW(float, model->graph.value_count);
    Scoring scoring = {.model = model, .gradients = NEW(float, model->graph.value_count), .scores = scores};
    bool ok = stepper_open(&scoring.stepper, &(Workshop){.device = device, .precision = precision}, model, &recipe,
                           loader_most_targets(loader, &DEFAULT_AUGMENTATION), error) &&
              batches_visit(loader, MEASURED_IMAGES / BATCH, "scoring channels", score_batch, &scoring, error);
    stepper_close(&scoring.stepper);
    loader_free(loader);
    free(class_map);
    free(scoring.gradients);
    if (ok)
        return scores;
    free(scores);
    return NULL;
}
