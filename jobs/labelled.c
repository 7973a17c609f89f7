#include "jobs/labelled.h"

#include "base/log.h"
#include "base/memory.h"

const char *split_choice_name(int split) {
    return split == SPLIT_WHOLE ? "all" : split_name((Split)split);
}

Subset subset_of_choice(const Dataset *dataset, int split) {
    return split == SPLIT_WHOLE ? subset_of_all(dataset) : subset_of_split(dataset, (Split)split);
}

static bool leave_out_trained(Dataset *dataset, const Model *model, int split, Error *error) {
    if (!model || (split != SPLIT_VALIDATION && split != SPLIT_TEST))
        return true;
    split_leave_out_trained(dataset, model->split, NULL);
    return dataset_has_split(dataset, (Split)split) ||
           FAIL(error, "%s: the model was trained on all of its %s images; --split all scores every image regardless",
                dataset->root, split_name((Split)split));
}

bool split_settle(Dataset *dataset, const Model *model, int *split, Error *error) {
    if (*split != SPLIT_WHOLE && model && model->split && split_restore(dataset, model->split))
        log_note("Using the split that the model recorded when it was trained.");
    if (*split == SPLIT_UNCHOSEN)
        *split = dataset_has_split(dataset, SPLIT_VALIDATION) ? SPLIT_VALIDATION
                 : dataset_has_split(dataset, SPLIT_TEST)     ? SPLIT_TEST
                                                              : SPLIT_WHOLE;
    if (*split != SPLIT_WHOLE && !dataset_has_split(dataset, (Split)*split))
        return FAIL(error, "%s: has no %s split; --split all scores every image", dataset->root,
                    split_name((Split)*split));
    return leave_out_trained(dataset, model, *split, error);
}

// Tries a model's record on a copy of the data's own splits. Says whether it applies, and then keeps of `samples`
// (which may be NULL) those that it puts in `split`.
static bool narrow(Dataset own, const Model *model, int split, Subset *samples) {
    own.samples = duplicate(own.samples, own.sample_count, sizeof *own.samples);
    bool applies = split_restore(&own, model->split);
    if (applies && samples) {
        int kept = 0;
        for (int i = 0; i < samples->count; i++)
            if ((int)own.samples[samples->indices[i]].split == split)
                samples->indices[kept++] = samples->indices[i];
        samples->count = kept;
    }
    free(own.samples);
    return applies;
}

bool split_shared(Dataset *dataset, Model *const *models, int count, int *split, Subset *samples, Error *error) {
    Dataset own = *dataset;
    own.samples = duplicate(own.samples, own.sample_count, sizeof *own.samples);
    int first = 0;
    while (first < count - 1 && !narrow(own, models[first], *split, NULL))
        first++;
    bool ok = split_settle(dataset, models[first], split, error);
    for (int i = 0; ok && i < count; i++)
        ok = i == first || narrow(own, models[i], *split, NULL) || leave_out_trained(dataset, models[i], *split, error);
    *samples = subset_of_choice(dataset, ok ? *split : SPLIT_WHOLE);
    int before = samples->count;
    for (int i = first + 1; ok && *split != SPLIT_WHOLE && i < count; i++)
        narrow(own, models[i], *split, samples);
    free(own.samples);
    if (samples->count < before)
        log_warning("the models split the data in different ways, so only the %d of %d images that are %s for all of "
                    "them are used; 'espalier split' gives the data one split for every run",
                    samples->count, before, split_choice_name(*split));
    return ok && (samples->count || FAIL(error, "%s: no image is left to compare the models on", dataset->root));
}
