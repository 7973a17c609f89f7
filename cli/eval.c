#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/compute.h"
#include "cli/data_options.h"
#include "cli/outputs.h"
#include "cli/scores.h"
#include "cli/tiling.h"
#include "infer/baseline.h"
#include "infer/coco_results.h"
#include "infer/evaluate.h"
#include "jobs/labelled.h"
#include "nn/formats/model_file.h"

enum { MOST_DETECTIONS = 200000 }; // twice the boxes that an image may have

typedef struct {
    int split, protocol, size, most_detections;
    double confidence, iou;
    const char *results_path, *sheet, *categories;
    const char *baseline; // a results file, in place of a model
    OptionList by;
    TileOptions tiles;
    Tags tags;
    bool json, overwrite;
    Compute compute;
    Model *model;
    Dataset *dataset;
} Eval;

static bool parse(Eval *eval, Parser *parser, Error *error) {
    EvaluatorOptions defaults = evaluator_defaults(0, TYPE_F32);
    *eval = (Eval){.confidence = defaults.confidence, .iou = defaults.iou, .compute = {.int8 = INT8_OFFERED}};
    split_option(parser, &eval->split);
    option_among(parser, "protocol", protocol_names, PROTOCOL_COUNT, &eval->protocol,
                 "how to match and average (default: coco)");
    option_list(parser, "by", "TAG", &eval->by, "add a table for each season, light, folder ...; may be repeated");
    option_text(parser, "tags", "FILE", &eval->sheet, "a CSV file of tags (default: those in the data set)");
    option_text(parser, "classes", "A,B", &eval->categories, "for a results file: the names of category_id 0, 1 ...");
    option_number(parser, "conf", &eval->confidence, 0, 1, "the least score of a detection (default: 0.001)");
    option_number(parser, "iou", &eval->iou, 0, 1, "the overlap above which NMS drops a box (default: 0.6)");
    option_integer(parser, "max-detections", &eval->most_detections, 1, MOST_DETECTIONS,
                   "that count in an image (default: 300, and for coco 100 of a class)");
    option_integer(parser, "size", &eval->size, 1, MOST_INPUT_SIDE, "the input's long side (default: the model's)");
    tile_options(parser, &eval->tiles);
    option_text(parser, "save-detections", "FILE", &eval->results_path, "write the detections as COCO results JSON");
    option_flag(parser, "overwrite", &eval->overwrite, "replace that file if it exists");
    option_flag(parser, "json", &eval->json, "print the scores as JSON");
    compute_options(parser, &eval->compute);
    if (!options_parse(parser, 2, 2, error))
        return false;
    eval->baseline = text_ends_with(parser->arguments[0], ".json") ? parser->arguments[0] : NULL;
    if (eval->baseline && (eval->size || tiles_wanted(&eval->tiles) || eval->results_path || eval->iou != defaults.iou))
        return FAIL_USAGE(parser, error,
                          "--size, --tile, --iou and --save-detections need a model; results are scored as given");
    if (!eval->baseline && eval->categories)
        return FAIL_USAGE(parser, error, "--classes is for a results file; a model names its own classes");
    return !eval->sheet || eval->by.count || FAIL_USAGE(parser, error, "--tags needs --by, to say which column");
}

static bool open_inputs(Eval *eval, char *const *arguments, Error *error) {
    const char *results = eval->results_path;
    eval->model = eval->baseline ? NULL : model_read(arguments[0], error);
    eval->dataset = eval->baseline || eval->model ? data_open(arguments[1], false, error) : NULL;
    return eval->dataset && tags_read(eval->dataset, eval->sheet, eval->by.items, eval->by.count, &eval->tags, error) &&
           (!results || output_file_prepare(results, eval->overwrite, eval->dataset, error));
}

static bool score(const Eval *eval, const Subset *samples, Evaluation *evaluation, Error *error) {
    if (!eval->model) {
        BaselineOptions rules = {(Protocol)eval->protocol, (float)eval->confidence, &eval->tags, eval->categories,
                                 eval->most_detections};
        return baseline_evaluate(eval->baseline, samples, &rules, evaluation, error);
    }
    EvaluatorOptions options = evaluator_defaults(eval->size ? eval->size : eval->model->size, eval->compute.precision);
    options.confidence = (float)eval->confidence;
    options.iou = (float)eval->iou;
    options.protocol = (Protocol)eval->protocol;
    options.most_detections = eval->most_detections;
    options.by = &eval->tags;
    options.tiling = tiling_chosen(&eval->tiles, options.size);
    options.threads = eval->compute.threads;
    if (!eval->results_path)
        return evaluate(eval->compute.device, eval->model, samples, &options, evaluation, error);
    CocoResults *results = coco_results_open(eval->results_path, samples, eval->model, error);
    if (!results)
        return false;
    options.observe = coco_results_add;
    options.observer = results;
    bool ok = evaluate(eval->compute.device, eval->model, samples, &options, evaluation, error) &&
              coco_results_finish(results, error);
    coco_results_free(results);
    return ok;
}

static bool score_and_print(const Eval *eval, Error *error) {
    const char *name = split_choice_name(eval->split);
    Subset samples = subset_of_choice(eval->dataset, eval->split);
    log_note("Scoring %s: %d image%s.", name, samples.count, samples.count == 1 ? "" : "s");
    if (!tiles_wanted(&eval->tiles) || eval->most_detections)
        scoring_check_limits(&samples, (Protocol)eval->protocol, eval->most_detections);
    char *const *names = eval->model ? eval->model->class_names : eval->dataset->class_names;
    int class_count = eval->model ? eval->model->graph.heads.class_count : eval->dataset->class_count;
    Evaluation evaluation = {0};
    bool ok = score(eval, &samples, &evaluation, error);
    if (ok && eval->json) {
        json_t *result = scores_json(&evaluation, names, class_count);
        json_object_set_new(result, "split", json_string(name));
        if (eval->model)
            json_object_set_new(result, "int8", json_boolean(eval->model->spreads));
        print_json(result);
    } else if (ok) {
        scores_print(&evaluation, names, class_count);
    }
    evaluation_free(&evaluation);
    free(samples.indices);
    return ok;
}

static bool run(Parser *parser, Error *error) {
    Eval eval;
    bool ok = parse(&eval, parser, error) && open_inputs(&eval, parser->arguments, error) &&
              split_settle(eval.dataset, eval.model, &eval.split, error) &&
              (eval.baseline || (compute_open(&eval.compute, error) &&
                                 compute_adopt(&eval.compute, eval.model, parser->arguments[0], error))) &&
              score_and_print(&eval, error);
    compute_close(&eval.compute);
    tags_free(&eval.tags);
    dataset_free(eval.dataset);
    model_free(eval.model);
    return ok;
}

const Command command_eval = {"eval", "MODEL|RESULTS.json DATA",
                              "score a model or its detections: precision, recall, F1 and mAP", run};
