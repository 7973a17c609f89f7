#include "jobs/ablate/ablate.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "jobs/ablate/tables.h"
#include "jobs/slim.h"
#include "nn/formats/model_file.h"

static bool has_labels(const Subset *subset) {
    for (int i = 0; i < subset->count; i++)
        if (subset_sample(subset, i)->label_count)
            return true;
    return false;
}

static bool choose_images(Study *study, Error *error) {
    const Dataset *dataset = study->base->dataset;
    Subset test = subset_of_split(dataset, SPLIT_TEST);
    bool testable = has_labels(&test);
    free(test.indices);
    if (study->split == SPLIT_TEST && !testable)
        return FAIL(error, "%s: has no test images with labels; 'espalier split' can set some aside",
                    study->request.data);
    if (study->split == SPLIT_NONE)
        study->split = testable ? SPLIT_TEST : SPLIT_VALIDATION;
    study->scored = subset_of_split(dataset, study->split);
    log_note("the study is scored on the %s split: %d images", split_name(study->split), study->scored.count);
    return tags_read(dataset, study->sheet, study->tag_names, study->tag_name_count, &study->tags, error);
}

// In a study of clustering, a recipe that clusters would leave no row to compare with.
static AnchorPolicy anchors_of(const Study *study, const Row *row) {
    if (row->clusters)
        return ANCHORS_KMEANS;
    AnchorPolicy shared = study->request.recipe.anchors;
    for (int i = 0; shared == ANCHORS_KMEANS && i < study->row_count; i++)
        if (study->rows[i].clusters)
            return ANCHORS_KEEP;
    return shared;
}

// A run that has no checkpoint yet starts again, over whatever it had written.
static RunRequest request_of(const Study *study, const Row *row, int index, bool may_resume) {
    RunRequest request = study->request;
    request.cfg = row->path;
    request.folder = row->replicates[index].folder;
    request.outputs = row_outputs(row);
    request.prunes = row->prunes;
    request.least_epochs = row->prunes ? STAGE_COUNT : 1;
    request.recipe.seed += index;
    request.recipe.anchors = anchors_of(study, row);
    if (!row->prunes)
        request.recipe = without_pruning(request.recipe);
    char *checkpoint = path_join(request.folder, request.outputs[0]);
    request.resume = may_resume && file_exists(checkpoint);
    request.overwrite = !request.resume;
    free(checkpoint);
    return request;
}

static Run run_of(const Study *study) {
    Run run = {.workshop = study->base->workshop};
    run.workshop.training = run.workshop.validation = (Subset){0};
    run.workshop.starting_path = NULL;
    return run;
}

// Before every image is decoded.
static bool check_cfgs(const Study *study, Error *error) {
    for (const Row *row = study->rows; row != study->rows + study->row_count; row++)
        if (row->key && !model_check_cfg(row->path, study->request.width, error)) {
            error_prefix(error, "row %s", row->name);
            return false;
        }
    return true;
}

static bool check_row(Study *study, Row *row, Error *error) {
    if (!row->key)
        return study_score_results(study, row, error);
    RunRequest request = request_of(study, row, 0, false);
    Run run = run_of(study);
    bool ok = run_check(&run, &request, error) && study_admit_row(study, row, &run, error);
    row->size = run.recipe.size;
    run_close(&run);
    return ok;
}

static bool check_rows(Study *study, Error *error) {
    const Row *sized = NULL;
    for (Row *row = study->rows; row != study->rows + study->row_count; row++) {
        if (!check_row(study, row, error)) {
            error_prefix(error, "row %s", row->name);
            return false;
        }
        if (sized && row->size && row->size != sized->size)
            log_warning("%s has an input of %d pixels and %s one of %d; --size gives all rows the same", row->name,
                        row->size, sized->name, sized->size);
        if (!sized && row->size)
            sized = row;
    }
    return true;
}

static bool train_plain(const Run *run, const char *path, Error *error) {
    Trained trained;
    bool ok = train(&run->workshop, run->model, &run->recipe, "train", run->folder, &trained, error) &&
              model_write(trained.best, path, error);
    trained_free(&trained);
    return ok;
}

static bool train_pruned(const Run *run, const char *path, Error *error) {
    Slimming slimming;
    bool ok = slim(run, &slimming, error) && model_write(slimming.variants[VARIANT_PRUNED].model, path, error);
    slimming_free(&slimming);
    return ok;
}

static bool train_replicate(const Study *study, const Row *row, int index, Error *error) {
    RunRequest request = request_of(study, row, index, true);
    Run run = run_of(study);
    bool ok = run_open(&run, &request, error) &&
              (row->prunes ? train_pruned : train_plain)(&run, row->replicates[index].model, error);
    run_close(&run);
    if (!ok)
        error_prefix(error, "row %s, seed %d", row->name, request.recipe.seed);
    return ok;
}

// Seed by seed, so that a study that was cut short still gives a table with fewer --seeds.
static bool train_rows(const Study *study, Error *error) {
    int total = 0, number = 0;
    for (int i = 0; i < study->row_count; i++)
        total += study->rows[i].key ? study->seed_count : 0;
    for (int index = 0; index < study->seed_count; index++)
        for (const Row *row = study->rows; row != study->rows + study->row_count; row++) {
            if (!row->key)
                continue;
            bool finished = file_exists(row->replicates[index].model);
            log_note("run %d of %d: %s, seed %d%s", ++number, total, row->name, study->request.recipe.seed + index,
                     finished ? ": had finished" : "");
            if (!finished && !train_replicate(study, row, index, error))
                return false;
        }
    return true;
}

bool ablate(Study *study, Error *error) {
    return check_cfgs(study, error) && study_open(study, error) && choose_images(study, error) &&
           check_rows(study, error) && study_begin(study, error) && train_rows(study, error) &&
           study_measure(study, error) && study_write_tables(study, error) && study_draw_curves(study, error);
}
