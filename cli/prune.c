#include "prune/prune.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/compute.h"
#include "cli/outputs.h"
#include "infer/evaluate.h"
#include "nn/formats/model_file.h"

#include <limits.h>
#include <math.h>

// Training with sparsity leaves the gammas that it has switched off well under this.
static const float LIVE_GAMMA = 0.1f;

typedef struct {
    const char *out, *data;
    double ratio;
    int size, seed;
    bool overwrite, json;
    Compute compute;

    Model *models[2]; // before and after
    Dataset *dataset;
    Scores scores[2];
    float largest_gamma; // of those that went
} Job;

static bool open_inputs(Job *job, const char *path, Error *error) {
    Model *model = job->models[0] = model_read(path, error);
    if (!model || (job->size && !model_check_size(model, job->size, error)))
        return false;
    model->size = job->size ? job->size : model->size;
    if (!job->data)
        return true;
    job->dataset = dataset_open(job->data, &(DatasetOptions){0}, error);
    if (job->dataset && model->split)
        split_restore(job->dataset, model->split);
    return job->dataset && compute_open(&job->compute, error);
}

static bool cut(Job *job, Error *error) {
    const Model *model = job->models[0];
    bool *selected = prune_select(model, job->ratio, error);
    if (!selected)
        return false;
    for (size_t i = 0; i < model->graph.value_count; i++)
        if (selected[i])
            job->largest_gamma = fmaxf(job->largest_gamma, fabsf(model->values[i]));
    if (job->largest_gamma > LIVE_GAMMA)
        log_warning("channels with |gamma| up to %.2f go, and they were still in use: expect to lose accuracy until "
                    "'espalier finetune', or first train with --sparsity",
                    job->largest_gamma);
    if (job->dataset) {
        Subset samples = subset_of_split_or_all(job->dataset, SPLIT_TRAIN);
        job->models[1] = prune_cut_calibrated(job->compute.device, job->compute.precision, model, selected, &samples,
                                              job->seed, error);
        free(samples.indices);
    } else {
        job->models[1] = prune_cut(model, selected, error);
    }
    free(selected);
    return job->models[1];
}

static bool score(Job *job, int which, Error *error) {
    if (!job->dataset)
        return true;
    Subset samples = subset_of_split_or_all(job->dataset, SPLIT_VALIDATION);
    EvaluatorOptions options = evaluator_defaults(job->models[which]->size, job->compute.precision);
    Evaluation evaluation = {0};
    bool ok = evaluate(job->compute.device, job->models[which], &samples, &options, &evaluation, error);
    job->scores[which] = evaluation.all;
    free(evaluation.classes);
    free(samples.indices);
    return ok;
}

typedef struct {
    const char *key, *title;
    int decimals;
    double values[2];
} Row;

static void print_table(const Row *rows, int count) {
    printf("%-12s %12s %12s %9s\n", "", "before", "after", "change");
    for (const Row *row = rows; row < rows + count; row++) {
        printf("%-12s %12.*f %12.*f", row->title, row->decimals, row->values[0], row->decimals, row->values[1]);
        if (text_starts_with(row->key, "map"))
            printf(" %+9.3f\n", row->values[1] - row->values[0]);
        else
            printf(" %+8.1f%%\n", 100 * (row->values[1] / row->values[0] - 1));
    }
}

static json_t *column_json(const Row *rows, int count, int which) {
    json_t *column = json_object();
    for (const Row *row = rows; row < rows + count; row++)
        json_object_set_new(column, row->key,
                            row->decimals ? json_real(row->values[which])
                                          : json_integer((json_int_t)row->values[which]));
    return column;
}

static void report(const Job *job) {
    int size = job->models[0]->size;
    Summary before = model_summary(job->models[0], size), after = model_summary(job->models[1], size);
    Row rows[] = {
        {"channels", "channels", 0, {before.channels, after.channels}},
        {"parameters", "parameters", 0, {before.parameters, after.parameters}},
        {"gflops", "GFLOPs", 3, {before.gflops, after.gflops}},
        {"bytes", "bytes", 0, {model_file_size(job->models[0]), model_file_size(job->models[1])}},
        {"map50", "mAP50", 3, {job->scores[0].map50, job->scores[1].map50}},
        {"map50_95", "mAP50-95", 3, {job->scores[0].map50_95, job->scores[1].map50_95}},
    };
    int count = COUNT_OF(rows) - (job->dataset ? 0 : 2);
    log_note("wrote %s", job->out);
    if (job->json)
        print_json(json_pack("{so si sf so so}", "file", json_text(job->out), "size", size, "largest_gamma",
                             (double)job->largest_gamma, "before", column_json(rows, count, 0), "after",
                             column_json(rows, count, 1)));
    else
        print_table(rows, count);
}

static bool run(Parser *parser, Error *error) {
    Job job = {.ratio = 0.1};
    option_text(parser, "out", "FILE", &job.out, "the pruned model (required)");
    option_number(parser, "ratio", &job.ratio, 0, 1, "the share of the channels to remove (default 0.1)");
    option_text(parser, "data", "DATA", &job.data, "re-estimate batch norm statistics on it, and report mAP");
    option_integer(parser, "size", &job.size, 1, MOST_INPUT_SIDE, "the input's long side (default: the model's)");
    option_integer(parser, "seed", &job.seed, 0, INT_MAX, "of the images for the statistics (default 0)");
    option_flag(parser, "overwrite", &job.overwrite, "replace the file if it exists");
    option_flag(parser, "json", &job.json, "print JSON");
    compute_options(parser, &job.compute);
    if (!options_parse(parser, 1, 1, error))
        return false;
    if (!job.out)
        return FAIL_USAGE(parser, error, "prune needs --out FILE");
    bool ok = open_inputs(&job, parser->arguments[0], error) &&
              output_file_prepare(job.out, job.overwrite, job.dataset, error) && score(&job, 0, error) &&
              cut(&job, error) && score(&job, 1, error) && model_write(job.models[1], job.out, error);
    if (ok)
        report(&job);
    model_free(job.models[0]);
    model_free(job.models[1]);
    if (job.dataset)
        dataset_free(job.dataset);
    compute_close(&job.compute);
    return ok;
}

const Command command_prune = {"prune", "MODEL --out FILE", "remove the channels with the smallest gammas", run};
