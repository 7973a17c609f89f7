// Scores and times the finished runs.
#include "base/log.h"
#include "base/memory.h"
#include "infer/baseline.h"
#include "jobs/ablate/ablate.h"
#include "nn/formats/model_file.h"
#include "prune/stopwatch.h"

bool study_score_results(const Study *study, Row *row, Error *error) {
    if (split_was_dealt(study->split_record) && study->split == SPLIT_VALIDATION)
        log_warning("%s is scored on images that this study set aside (see its " SPLIT_FILE "); if its detector was "
                    "trained on them, its scores are too high",
                    row->path);
    BaselineOptions options = {study->protocol, evaluator_defaults(0, TYPE_F32).confidence, &study->tags,
                               study->categories, 0};
    Evaluation evaluation;
    if (!baseline_evaluate(row->path, &study->scored, &options, &evaluation, error))
        return false;
    row->replicates[0].evaluation = evaluation;
    return true;
}

static bool score(const Study *study, const Model *model, Replicate *replicate, Error *error) {
    const Workshop *workshop = &study->base->workshop;
    EvaluatorOptions options = workshop_evaluation(workshop, model->size);
    options.protocol = study->protocol;
    options.by = &study->tags;
    if (model->graph.heads.class_count != study->base->dataset->class_count)
        return FAIL(error, "%s: has other classes than %s", replicate->model, study->request.data);
    Summary summary = model_summary(model, model->size);
    replicate->costs[COST_PARAMETERS] = (double)summary.parameters;
    replicate->costs[COST_GFLOPS] = summary.gflops;
    replicate->costs[COST_MEGABYTES] = 1e-6 * (double)model_file_size(model);
    return evaluate(workshop->device, model, &study->scored, &options, &replicate->evaluation, error);
}

// The rows of one seed are timed together, in turns.
static bool measure_seed(const Study *study, int index, Error *error) {
    const Workshop *workshop = &study->base->workshop;
    const Row *end = study->rows + study->row_count;
    Model **models = NEW(Model *, study->row_count);
    double *milliseconds = NEW(double, study->row_count);
    int count = 0;
    bool ok = true;
    for (const Row *row = study->rows; ok && row != end; row++)
        if (row->key) {
            Model *model = models[count++] = model_read(row->replicates[index].model, error);
            ok = model && score(study, model, &row->replicates[index], error);
        }
    ok = ok && stopwatch_compare(workshop->device, workshop->precision, (const Model *const *)models, count,
                                 milliseconds, error);
    const double *time = milliseconds;
    for (const Row *row = study->rows; ok && row != end; row++)
        if (row->key)
            row->replicates[index].costs[COST_FRAMES_A_SECOND] = 1000 / *time++;
    for (int i = 0; i < count; i++)
        model_free(models[i]);
    free(models);
    free(milliseconds);
    return ok;
}

bool study_measure(const Study *study, Error *error) {
    log_note("scoring the models, and timing them in turns");
    for (int index = 0; index < study->seed_count; index++)
        if (!measure_seed(study, index, error))
            return false;
    return true;
}
