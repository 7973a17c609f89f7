#include "jobs/quantize.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/compute.h"
#include "cli/data_options.h"
#include "cli/outputs.h"
#include "cli/pruning.h"
#include "data/readers/paths.h"
#include "infer/agreement.h"
#include "jobs/labelled.h"
#include "jobs/photos/files.h"
#include "nn/formats/model_file.h"
#include "train/classes.h"

#include <limits.h>
#include <string.h>

static const double LEAST_SPEEDUP = 1.05; // any less is within the timing's noise

typedef struct {
    const char *out, *data;
    int size, seed, split;
    bool overwrite, json;
    Compute compute;

    Model *model;
    Dataset *dataset;
    QuantizeRequest request;
    Quantized result;
} Job;

// Takes the place of any data set that is open.
static bool label_photos(Job *job, char *const *paths, int count, const char *root, Error *error) {
    if (!count)
        return FAIL(error, "%s: holds only test images, which are never calibrated on", root);
    log_note("%s has no labels of the model's classes, so the measure is agreement with the float model.", job->data);
    Dataset *dataset = agreement_dataset(job->compute.device, job->compute.precision, job->model, root, paths, count,
                                         job->request.images + STEERING_IMAGES, job->request.seed, error);
    dataset_free(job->dataset);
    job->dataset = dataset;
    job->request.by_agreement = true;
    return dataset && split_settle(dataset, NULL, &job->split, error);
}

static bool open_photos(Job *job, Error *error) {
    PhotoFiles files;
    char *folder = text_copy(job->data), **paths = NULL;
    int count = 0;
    bool ok = photo_files_list(&files, &folder, 1, NULL, error) &&
              output_file_prepare(job->out, job->overwrite, &(Dataset){.root = folder}, error);
    for (int i = 0; i < files.count; i++)
        if (split_of_folders(files.stems[i]) != SPLIT_TEST)
            APPEND(paths, count, files.paths[i]);
    int sound = ok ? data_skip_photos(paths, count) : 0;
    ok = ok && (sound || !count || FAIL(error, "%s: none of its photos can be read", folder)) &&
         label_photos(job, paths, sound, folder, error);
    photo_files_free(&files);
    free(paths);
    free(folder);
    return ok;
}

static bool label_again(Job *job, Error *error) {
    char **paths = NULL;
    int count = 0;
    for (int i = 0; i < job->dataset->sample_count; i++)
        if (job->dataset->samples[i].split != SPLIT_TEST)
            APPEND(paths, count, job->dataset->samples[i].path);
    bool ok = label_photos(job, paths, count, job->dataset->root, error);
    free(paths);
    return ok;
}

static bool open_data(Job *job, Error *error) {
    job->dataset = data_open(job->data, false, error);
    if (!job->dataset)
        return folder_exists(job->data) && strstr(error->message, NOTHING_IS_LABELLED) && open_photos(job, error);
    if (!output_file_prepare(job->out, job->overwrite, job->dataset, error))
        return false;
    return classes_known(job->model, job->dataset) ? split_settle(job->dataset, job->model, &job->split, error)
                                                   : label_again(job, error);
}

static bool choose_images(Job *job, Error *error) {
    const Dataset *dataset = job->dataset;
    QuantizeRequest *request = &job->request;
    request->training = subset_to_learn_from(dataset);
    request->held_out =
        job->split == SPLIT_WHOLE ? subset_of_all(dataset) : subset_of_split(dataset, (Split)job->split);
    request->may_veto =
        job->split == SPLIT_VALIDATION || (job->split == SPLIT_WHOLE && request->held_out.count > STEERING_IMAGES);
    return request->training.count ||
           FAIL(error, "%s: holds only test images, which are never calibrated on", dataset->root);
}

static bool open_inputs(Job *job, const char *path, Error *error) {
    Model *model = job->model = model_read(path, error);
    if (!model || (job->size && !model_check_size(model, job->size, error)) || !compute_open(&job->compute, error))
        return false;
    model_drop_spreads(model);
    model->size = job->size ? job->size : model->size;
    job->request.device = job->compute.device;
    job->request.precision = job->compute.precision;
    job->request.seed = (uint64_t)job->seed;
    return open_data(job, error) && choose_images(job, error);
}

// Whether the images that the scores are from had no part in any choice.
static bool is_held_out(const Job *job) {
    return !job->result.vetoed && job->split != SPLIT_WHOLE &&
           (int)job->dataset->samples[job->request.training.indices[0]].split != job->split;
}

static double speedup_of(const Quantized *result) {
    return result->variants[0].latency_ms / result->variants[1].latency_ms;
}

static json_t *float_layers(const Model *model) {
    json_t *names = json_array();
    for (int i = 0; i < model->graph.node_count; i++)
        if (model->graph.nodes[i].kind == OP_CONV && !model->spreads[i])
            json_array_append_new(names, json_text(model->graph.nodes[i].name));
    return names;
}

static json_t *column_json(const Job *job, Variant variant) {
    variant.scored = !job->request.by_agreement;
    json_t *column = variant_json(&variant);
    if (job->request.by_agreement)
        json_object_set_new(column, "agreement", json_real(variant.scores.map50));
    return column;
}

static void print_as_json(const Job *job) {
    const Quantized *result = &job->result;
    const Model *model = result->variants[1].model;
    print_json(json_pack("{so si si ss si sb si so sf so so}", "file", json_text(job->out), "size", model->size,
                         "calibration_images", result->calibration_count, "split", split_choice_name(job->split),
                         "images", job->request.held_out.count, "held_out", is_held_out(job), "int8_convolutions",
                         model_int8_count(model), "float_convolutions", float_layers(model), "speedup",
                         speedup_of(result), "before", column_json(job, result->variants[0]), "after",
                         column_json(job, result->variants[1])));
}

static void print_score(const char *label, double before, double after) {
    printf("%-12s %9.3f %9.3f %+9.3f\n", label, before, after, after - before);
}

static void print_names(const char *label, const json_t *names) {
    enum { NAMES_A_LINE = 4 };
    size_t count = json_array_size(names);
    for (size_t i = 0; i < count; i++) {
        if (i % NAMES_A_LINE == 0)
            printf("%-15s", i ? "" : label);
        printf("%s%s", json_string_value(json_array_get(names, i)),
               i + 1 == count           ? "\n"
               : (i + 1) % NAMES_A_LINE ? ", "
                                        : ",\n");
    }
}

static void print_as_text(const Job *job) {
    const Variant *before = &job->result.variants[0], *after = before + 1;
    printf("%-12s %9s %9s %9s\n", "", before->name, after->name, "change");
    printf("%-12s %9.2f %9.2f %+8.1f%%\n", "latency, ms", before->latency_ms, after->latency_ms,
           100 * (after->latency_ms / before->latency_ms - 1));
    print_score(job->request.by_agreement ? "agreement" : "mAP50", before->scores.map50, after->scores.map50);
    if (!job->request.by_agreement)
        print_score("mAP50-95", before->scores.map50_95, after->scores.map50_95);
    int calibrated = job->result.calibration_count, scored = job->request.held_out.count;
    printf("\ncalibrated on  %d image%s\n", calibrated, calibrated == 1 ? "" : "s");
    printf("scored on      %d image%s (%s)%s\n", scored, scored == 1 ? "" : "s", split_choice_name(job->split),
           is_held_out(job) ? "" : ", which also steered the choice of layers");
    json_t *names = float_layers(after->model);
    int count = model_int8_count(after->model);
    printf("in int8        %d of %d convolutions\n", count, count + (int)json_array_size(names));
    print_names("kept in float", names);
    json_decref(names);
}

static bool finish(Job *job, Error *error) {
    Variant *after = &job->result.variants[1];
    if (!model_write(after->model, job->out, error))
        return false;
    after->path = text_copy(job->out);
    log_note("wrote %s", job->out);
    if (speedup_of(&job->result) < LEAST_SPEEDUP)
        log_warning("int8 is no faster than %s on this machine; time it with 'espalier bench' where it will run",
                    type_name(job->compute.precision));
    if (job->json)
        print_as_json(job);
    else
        print_as_text(job);
    return true;
}

static bool run(Parser *parser, Error *error) {
    Job job = {.split = SPLIT_UNCHOSEN, .compute = {.int8 = INT8_NEEDED}, .request = {.most_drop = 0.01, .images = 64}};
    option_text(parser, "out", "FILE", &job.out, "the quantised model (required)");
    option_text(parser, "data", "DATA", &job.data, "a data set, or a folder of photos without labels (required)");
    option_number(parser, "max-drop", &job.request.most_drop, 0, 1,
                  "keep layers in floating point until mAP50 falls by at most this (default: 0.01)");
    option_integer(parser, "images", &job.request.images, 1, 4096, "training images to calibrate on (default: 64)");
    option_integer(parser, "size", &job.size, 1, MOST_INPUT_SIDE, "the input's long side (default: the model's)");
    option_integer(parser, "seed", &job.seed, 0, INT_MAX, "of the choice of images (default: 0)");
    option_flag(parser, "overwrite", &job.overwrite, "replace the file if it exists");
    option_flag(parser, "json", &job.json, "print the result as JSON");
    compute_options(parser, &job.compute);
    if (!options_parse(parser, 1, 1, error))
        return false;
    if (!job.out || !job.data)
        return FAIL_USAGE(parser, error, "quantize needs %s", job.out ? "--data DATA, to calibrate on" : "--out FILE");
    bool ok = check_model_name(parser, job.out, error) && open_inputs(&job, parser->arguments[0], error) &&
              quantize(job.model, &job.request, &job.result, error) && finish(&job, error);
    quantized_free(&job.result);
    free(job.request.training.indices);
    free(job.request.held_out.indices);
    dataset_free(job.dataset);
    model_free(job.model);
    compute_close(&job.compute);
    return ok;
}

const Command command_quantize = {"quantize", "MODEL --data DATA --out FILE", "make a model run in int8 on CPUs", run};
