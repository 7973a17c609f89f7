#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/compute.h"
#include "cli/data_options.h"
#include "cli/outputs.h"
#include "cli/pruning.h"
#include "jobs/sweep.h"
#include "nn/formats/darknet_file.h"
#include "nn/formats/model_file.h"

#include <glib.h>
#include <limits.h>
#include <math.h>
#include <string.h>

typedef struct {
    const char *out, *data;
    GoalOptions goals;
    int size, seed, score, rounds, multiple;
    bool sweep, overwrite, json;
    Compute compute;

    Model *model;
    Dataset *dataset;
    Subset training, validation;
    Latencies latencies;
    Goal goal;
    Cutter cutter;
} Job;

static bool open_inputs(Job *job, const char *path, Error *error) {
    Model *model = job->model = model_read_to_change(path, error);
    if (!model || (job->size && !model_check_size(model, job->size, error)))
        return false;
    model->size = job->size ? job->size : model->size;
    if (job->data) {
        job->dataset = data_open(job->data, false, error);
        if (!job->dataset)
            return false;
        if (model->split)
            split_restore(job->dataset, model->split);
        split_leave_out_trained(job->dataset, model->split, NULL);
        job->training = subset_of_split_or_all(job->dataset, SPLIT_TRAIN);
        job->validation = subset_of_split_or_all(job->dataset, SPLIT_VALIDATION);
    }
    if (!compute_open(&job->compute, error))
        return false;
    job->cutter = (Cutter){.device = job->compute.device,
                           .precision = job->compute.precision,
                           .training = job->data ? &job->training : NULL,
                           .seed = (uint64_t)job->seed,
                           .score = (ScoreKind)job->score,
                           .multiple = job->multiple};
    return true;
}

static bool measure(const Job *job, Model *model, Variant *variant, Error *error) {
    EvaluatorOptions options = evaluator_defaults(job->model->size, job->compute.precision);
    return variant_set(variant, model, job->compute.device, job->data ? &job->validation : NULL, &options, error);
}

// A table may have been measured on a machine that is out of reach, so not even --overwrite replaces it.
static bool check_table_spared(const Job *job, const char *output, Error *error) {
    if (!job->goals.latency)
        return true;
    char *table = g_canonicalize_filename(job->goals.latency, NULL), *written = g_canonicalize_filename(output, NULL);
    bool same = strcmp(table, written) == 0;
    g_free(table);
    g_free(written);
    return !same ||
           FAIL(error, "%s: is both the latency table and a file of the pruned model; choose another --out", output);
}

static bool settle_goal(Job *job, Error *error) {
    const char *table = job->goals.latency;
    if (table && !file_exists(table) && !output_file_prepare(table, false, job->dataset, error))
        return false;
    return prune_settle_goal(&job->goal, job->compute.device, job->compute.precision, job->model, table,
                             &job->latencies, error);
}

static Model *cut_in_rounds(Job *job, Error *error) {
    Model *model = model_copy(job->model);
    for (int round = 0; model && round < job->rounds; round++) {
        Goal goal = goal_of_round(&job->goal, round, job->rounds);
        Model *cut = round + 1 < job->rounds ? cutter_cut(&job->cutter, model, &goal, error)
                                             : cutter_reach(&job->cutter, job->model, model, &goal, error);
        model_free(model);
        model = cut;
    }
    if (model && job->cutter.largest_gamma > LIVE_GAMMA)
        log_warning("channels that were still in use had to go: expect to lose accuracy until 'espalier finetune', or "
                    "first train with --sparsity auto");
    return model;
}

// Darknet's weights are lost without the cfg beside them, so not even --overwrite replaces it.
static bool prepare_outputs(const Job *job, const char *cfg, Error *error) {
    if (darknet_is_weights(job->out))
        return output_darknet_prepare(job->model, job->out, job->overwrite, job->dataset, error);
    char *weights = text_format("%.*s.weights", (int)(strlen(cfg) - strlen(".cfg")), cfg);
    bool ok = !file_exists(weights) || !file_exists(cfg) ||
              FAIL(error, "%s: is the cfg of %s, and the pruned model's would replace it; choose another --out", cfg,
                   weights);
    free(weights);
    return ok && output_file_prepare(job->out, job->overwrite, job->dataset, error) &&
           output_file_prepare(cfg, job->overwrite, job->dataset, error);
}

static bool write_outputs(const Job *job, const Model *model, const char *cfg, Error *error) {
    if (darknet_is_weights(job->out))
        return darknet_write(model, job->out, error);
    return model_write(model, job->out, error) && architecture_write(model, cfg, error);
}

static bool prune(Job *job, Error *error) {
    Variant variants[] = {{.name = "before"}, {.name = "after"}};
    int stem = (int)strlen(job->out) - (text_ends_with(job->out, ".safetensors") ? (int)strlen(".safetensors") : 0);
    char *cfg =
        darknet_is_weights(job->out) ? darknet_companion(job->out, ".cfg") : text_format("%.*s.cfg", stem, job->out);
    bool ok = check_table_spared(job, job->out, error) && check_table_spared(job, cfg, error) &&
              prepare_outputs(job, cfg, error) && settle_goal(job, error) &&
              measure(job, model_copy(job->model), &variants[0], error) &&
              measure(job, cut_in_rounds(job, error), &variants[1], error) &&
              variants_time(variants, 2, job->compute.device, job->compute.precision, error) &&
              write_outputs(job, variants[1].model, cfg, error);
    if (ok) {
        variants[1].path = text_copy(job->out);
        log_note("wrote %s, and its architecture to %s", job->out, cfg);
    }
    if (ok && job->json)
        print_json(json_pack("{so so si sf so so}", "file", json_text(job->out), "cfg", json_text(cfg), "size",
                             job->model->size, "largest_gamma", (double)job->cutter.largest_gamma, "before",
                             variant_json(&variants[0]), "after", variant_json(&variants[1])));
    else if (ok)
        print_variants(variants, 2);
    variant_clear(&variants[0]);
    variant_clear(&variants[1]);
    free(cfg);
    return ok;
}

static void print_sweep(const Job *job, const Sweep *sweep) {
    json_t *cuts = json_array();
    if (!job->json)
        printf("%8s %11s %12s %8s %7s %9s\n", "GFLOPs", "parameters", "latency, ms", "speedup", "mAP50", "mAP50-95");
    for (const Variant *cut = sweep->variants; cut != sweep->variants + sweep->count; cut++) {
        json_array_append_new(cuts, variant_json(cut));
        if (!job->json)
            printf("%8.3f %11zu %12.2f %8.2f %7.3f %9.3f\n", cut->summary.gflops, cut->summary.parameters,
                   cut->latency_ms, sweep->variants->latency_ms / cut->latency_ms, cut->scores.map50,
                   cut->scores.map50_95);
    }
    if (job->json)
        print_json(json_pack("{so sO}", "file", json_text(job->out), "cuts", cuts));
    json_decref(cuts);
}

static bool sweep(Job *job, Error *error) {
    Sweep result = {0};
    bool ok = output_file_prepare(job->out, job->overwrite, job->dataset, error) &&
              sweep_run(&job->cutter, job->model, &job->validation, &result, error) &&
              sweep_plot(&result, job->out, error);
    if (ok) {
        log_note("wrote %s", job->out);
        print_sweep(job, &result);
    }
    sweep_free(&result);
    return ok;
}

static bool check_usage(Parser *parser, Job *job, Error *error) {
    if (job->sweep && !job->out)
        job->out = "sweep.png";
    if (!job->out)
        return FAIL_USAGE(parser, error, "prune needs --out FILE");
    if (job->sweep && !text_ends_with(job->out, ".png") && !text_ends_with(job->out, ".svg"))
        return FAIL_USAGE(parser, error, "--sweep writes a plot and no model, so --out takes a .png or .svg file");
    if (!darknet_is_weights(job->out) && !check_model_name(parser, job->out, error))
        return false;
    if (!job->data && (job->sweep || job->score == SCORE_TAYLOR))
        return FAIL_USAGE(parser, error, "%s needs --data DATA", job->sweep ? "--sweep" : "--score taylor");
    for (int kind = 0; job->sweep && kind < GOAL_KIND_COUNT; kind++)
        if (!isnan(job->goals.values[kind]))
            return FAIL_USAGE(parser, error, "--sweep tries its own goals; leave out --%s", goal_names[kind]);
    return goal_options_apply(parser, &job->goals, &job->goal, error) &&
           goal_options_check_table(parser, &job->goals, job->goal.kind == GOAL_SPEEDUP, error);
}

static bool run(Parser *parser, Error *error) {
    Job job = {.rounds = 1, .multiple = WIDTH_MULTIPLE, .goal = {.kind = GOAL_RATIO, .value = 0.1}};
    option_text(parser, "out", "FILE", &job.out, "the pruned model; its cfg goes beside it");
    goal_options(parser, &job.goals);
    cut_options(parser, &job.score, &job.rounds);
    option_integer(parser, "multiple", &job.multiple, 1, 64, "widths land on multiples of this (default: 8)");
    option_flag(parser, "sweep", &job.sweep, "write no model, but a plot of mAP against latency over many cuts");
    option_text(parser, "data", "DATA", &job.data, "score channels and correct statistics on it, and report mAP");
    option_integer(parser, "size", &job.size, 1, MOST_INPUT_SIDE, "the input's long side (default: the model's)");
    option_integer(parser, "seed", &job.seed, 0, INT_MAX, "of the images for scores and statistics (default: 0)");
    option_flag(parser, "overwrite", &job.overwrite, "replace the files if they exist");
    option_flag(parser, "json", &job.json, "print JSON");
    compute_options(parser, &job.compute);
    bool ok = options_parse(parser, 1, 1, error) && check_usage(parser, &job, error) &&
              open_inputs(&job, parser->arguments[0], error) && (job.sweep ? sweep(&job, error) : prune(&job, error));
    model_free(job.model);
    free(job.training.indices);
    free(job.validation.indices);
    dataset_free(job.dataset);
    latencies_free(&job.latencies);
    compute_close(&job.compute);
    return ok;
}

const Command command_prune = {"prune", "MODEL --out FILE", "remove the channels that matter least", run};
