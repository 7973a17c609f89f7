#include "train/briefing.h"

#include "base/memory.h"

#include <string.h>

static void put_names(Parcel *parcel, char *const *names, int count) {
    for (int i = 0; i < count; i++)
        parcel_put_text(parcel, names[i]);
}

// The caller frees the list, but not the names.
static char **take_names(Parcel *parcel, int count) {
    char **names = NEW(char *, count);
    for (int i = 0; i < count; i++)
        names[i] = parcel_take_text(parcel);
    return names;
}

static void put_dataset(Parcel *parcel, const Dataset *dataset) {
    parcel_put(parcel, dataset, sizeof *dataset);
    parcel_put_text(parcel, dataset->root);
    put_names(parcel, dataset->class_names, dataset->class_count);
    parcel_put(parcel, dataset->samples, dataset->sample_count * sizeof(Sample));
    for (const Sample *sample = dataset->samples; sample != dataset->samples + dataset->sample_count; sample++) {
        parcel_put_text(parcel, sample->path);
        parcel_put(parcel, sample->labels, sample->label_count * sizeof(Label));
    }
}

static Dataset take_dataset(Parcel *parcel) {
    const Dataset *sent = PARCEL_TAKE(parcel, Dataset, 1);
    Dataset dataset = {.sample_count = sent->sample_count, .class_count = sent->class_count};
    dataset.root = parcel_take_text(parcel);
    dataset.class_names = take_names(parcel, dataset.class_count);
    dataset.samples = PARCEL_TAKE(parcel, Sample, dataset.sample_count);
    for (Sample *sample = dataset.samples; sample != dataset.samples + dataset.sample_count; sample++) {
        *sample = (Sample){.width = sample->width, .height = sample->height, .label_count = sample->label_count};
        sample->path = parcel_take_text(parcel);
        sample->labels = PARCEL_TAKE(parcel, Label, sample->label_count);
    }
    return dataset;
}

static void put_model(Parcel *parcel, const Model *model) {
    parcel_put(parcel, model, sizeof *model);
    parcel_put_text(parcel, model->cfg);
    put_names(parcel, model->class_names, model->graph.heads.class_count);
    parcel_put(parcel, model->values, model->graph.value_count * sizeof(float));
}

static Model *take_model(Parcel *parcel, Error *error) {
    const Model *sent = PARCEL_TAKE(parcel, Model, 1);
    const char *cfg = parcel_take_text(parcel);
    char **names = take_names(parcel, sent->graph.heads.class_count);
    Model *model = model_from_text(cfg, "the leader's model", sent->graph.heads.class_count, names, error);
    free(names);
    if (!model)
        return NULL;
    model->graph.heads = sent->graph.heads;
    model->size = sent->size;
    memcpy(model->values, PARCEL_TAKE(parcel, float, sent->graph.value_count),
           model->graph.value_count * sizeof(float));
    return model;
}

void briefing_give(const Workshop *workshop, const Model *model, const Recipe *recipe) {
    Parcel parcel = {0};
    parcel_put(&parcel, workshop, sizeof *workshop);
    parcel_put(&parcel, recipe, sizeof *recipe);
    put_dataset(&parcel, workshop->training.dataset);
    parcel_put(&parcel, workshop->training.indices, workshop->training.count * sizeof(int));
    parcel_put(&parcel, workshop->validation.indices, workshop->validation.count * sizeof(int));
    put_model(&parcel, model);
    if (workshop->teacher)
        put_model(&parcel, workshop->teacher);
    parcel_broadcast(workshop->team, 0, &parcel);
    parcel_free(&parcel);
}

bool briefing_take(Briefing *briefing, const Workshop *own, Error *error) {
    *briefing = (Briefing){.workshop = *own};
    Parcel *parcel = &briefing->parcel;
    parcel_broadcast(own->team, 0, parcel);
    const Workshop *sent = PARCEL_TAKE(parcel, Workshop, 1);
    Workshop *workshop = &briefing->workshop;
    workshop->precision = sent->precision;
    workshop->cache_bytes = sent->cache_bytes;
    briefing->recipe = *PARCEL_TAKE(parcel, Recipe, 1);
    briefing->dataset = take_dataset(parcel);
    int training = sent->training.count, validation = sent->validation.count;
    workshop->training = (Subset){&briefing->dataset, PARCEL_TAKE(parcel, int, training), training};
    workshop->validation = (Subset){&briefing->dataset, PARCEL_TAKE(parcel, int, validation), validation};
    briefing->model = take_model(parcel, error);
    if (briefing->model && sent->teacher)
        workshop->teacher = briefing->teacher = take_model(parcel, error);
    return briefing->model && (!sent->teacher || briefing->teacher);
}

void briefing_free(Briefing *briefing) {
    model_free(briefing->model);
    model_free(briefing->teacher);
    free(briefing->dataset.class_names);
    parcel_free(&briefing->parcel);
    *briefing = (Briefing){0};
}
