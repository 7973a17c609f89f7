// The study's folder, and the record that keeps runs of different settings from standing in one table.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "jobs/ablate/ablate.h"
#include "jobs/figures/board.h"
#include "nn/formats/model_file.h"
#include "train/checkpoint.h"
#include "train/run_data.h"

#include <dirent.h>
#include <fnmatch.h>
#include <glib.h>
#include <jansson.h>
#include <string.h>

#define AFRESH "choose another --out, or start again with --overwrite"

enum { MOST_SPLIT_BYTES = 1 << 30 };

const char *const study_outputs[] = {STUDY_FILE, MARKDOWN_FILE, CSV_FILE, LATEX_FILE, REPORT_FILES, NULL};

Recipe without_pruning(Recipe recipe) {
    Recipe defaults = recipe_defaults();
    recipe.sparsity = 0;
    recipe.goal = defaults.goal;
    recipe.goal_value = defaults.goal_value;
    recipe.score = defaults.score;
    recipe.rounds = defaults.rounds;
    return recipe;
}

static json_t *fingerprint(const void *bytes, size_t size) {
    char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, bytes, size);
    json_t *string = json_string(digest);
    g_free(digest);
    return string;
}

static bool open_data(Study *study, const Model *weights, Error *error) {
    RunRequest *request = &study->request;
    char *path = path_join(request->folder, SPLIT_FILE);
    bool recorded = request->resume && file_exists(path);
    char *own = recorded ? file_read_text(path, MOST_SPLIT_BYTES, error) : NULL;
    const char *known = own || !weights ? own : weights->split;
    bool ok = (own || !recorded) && run_open_data(study->base, request, known, &study->split_record, error);
    request->dataset = study->base->dataset;
    request->split = study->split_record;
    free(own);
    free(path);
    return ok;
}

static bool check_recipe(const Study *study, Error *error) {
    Recipe recorded = recipe_defaults();
    if (!run_read_recipe(&study->request, &recorded, error))
        return false;
    Recipe shared = without_pruning(study->request.recipe);
    recorded = without_pruning(recorded);
    const char *key = recipe_difference(&shared, &recorded);
    return !key ||
           FAIL(error, "%s: the study began with another %s (see its " RECIPE_FILE "); leave out that change, " AFRESH,
                study->request.folder, key);
}

static bool same_entry(const json_t *first, const json_t *second, const char *key) {
    return json_equal(json_object_get(first, key), json_object_get(second, key));
}

// Takes over the rows of the record in the folder.
static bool check_record(Study *study, Error *error) {
    const char *folder = study->request.folder;
    char *path = path_join(folder, STUDY_FILE);
    json_t *recorded = json_load_file(path, 0, NULL), *rows = json_object_get(recorded, "rows");
    bool ok = (json_is_object(rows) || FAIL(error, "%s: is damaged; " AFRESH, path)) &&
              (same_entry(recorded, study->record, "weights") ||
               FAIL(error, "%s: the study began with other --weights; give it the same, " AFRESH, folder)) &&
              (same_entry(recorded, study->record, "width") ||
               FAIL(error, "%s: the study began with another --width; leave it out, " AFRESH, folder)) &&
              (same_entry(recorded, study->record, "data") ||
               FAIL(error, "%s: the study began with other training images or labels; " AFRESH, folder));
    if (ok)
        json_object_set(study->record, "rows", rows);
    json_decref(recorded);
    free(path);
    return ok;
}

static double recorded_width(const char *folder) {
    char *path = path_join(folder, STUDY_FILE);
    json_t *recorded = json_load_file(path, 0, NULL);
    double width = json_number_value(json_object_get(recorded, "width"));
    json_decref(recorded);
    free(path);
    return width;
}

static void start_record(Study *study, const Model *weights) {
    const RunRequest *request = &study->request;
    Recipe shared = without_pruning(request->recipe);
    study->record = json_pack(
        "{so sf sI s{}}", "weights",
        weights ? fingerprint(weights->values, weights->graph.value_count * sizeof *weights->values) : json_null(),
        "width", request->width, "data",
        (json_int_t)checkpoint_signature(&shared, &study->base->workshop.training, NULL), "rows");
}

bool study_open(Study *study, Error *error) {
    RunRequest *request = &study->request;
    study->base->folder = request->folder;
    if (file_exists(request->folder))
        return FAIL(error, "%s: is a file; --out takes a folder", request->folder);
    if (!request->resume && !request->overwrite && !run_check_folder(request, error)) {
        error_set(error, "%s: holds files of something other than a study; choose another --out", request->folder);
        return false;
    }
    request->overwrite |= !request->resume && run_is_starting(request->folder);
    Model *weights = request->weights ? model_read(request->weights, error) : NULL;
    bool ok = (weights || !request->weights) && open_data(study, weights, error);
    if (ok && request->resume && request->width == 0)
        request->width = recorded_width(request->folder);
    if (ok && request->recipe.epochs == 0)
        request->recipe.epochs = run_epochs_for(request, study->base->workshop.training.count, 1);
    if (ok)
        start_record(study, weights);
    model_free(weights);
    return ok && (!request->resume || (check_recipe(study, error) && check_record(study, error)));
}

static json_t *row_fingerprint(const Row *row, const Run *run, const Recipe *recipe) {
    bool spared = !row->clusters && run->recipe.anchors != recipe->anchors; // from the recipe's clustering
    char *pruning = row->prunes ? recipe_identity(recipe) : NULL,
         *text = text_format("%s%s%s", run->model->cfg, pruning ? pruning : "", spared ? "keep" : "");
    json_t *print = fingerprint(text, strlen(text));
    free(pruning);
    free(text);
    return print;
}

static bool lies_in(const char *path, const char *folder) {
    char *inner = realpath(path, NULL), *outer = realpath(folder, NULL);
    bool inside = inner && outer && text_starts_with(inner, outer) && inner[strlen(outer)] == '/';
    free(inner);
    free(outer);
    return inside;
}

bool study_admit_row(Study *study, const Row *row, const Run *run, Error *error) {
    const RunRequest *request = &study->request;
    char *folder = path_join(request->folder, row->key), *key = g_utf8_make_valid(row->key, -1);
    json_t *rows = json_object_get(study->record, "rows"), *known = json_object_get(rows, key);
    json_t *print = row_fingerprint(row, run, &request->recipe);
    bool empty = folder_check_empty(folder, error), ok = true;
    if (!empty && known && !json_equal(known, print))
        ok = FAIL(
            error,
            "%s: was made from another cfg than %s, or with other anchors%s; rename the cfg, or remove that folder",
            folder, row->path, row->prunes ? ", or pruned with other options" : "");
    else if (!empty && !known && !request->overwrite)
        ok = FAIL(error, "%s: exists, but is no part of this study; remove it, or choose another --out", folder);
    else if (request->overwrite && request->weights && lies_in(request->weights, folder))
        ok = FAIL(error, "%s: would be removed with the study that it is part of; choose another --out",
                  request->weights);
    json_object_set_new(rows, key, print);
    g_free(key);
    free(folder);
    return ok;
}

// Of every seed, also those that are not asked for now.
static bool clear_row(const Study *study, const Row *row, Error *error) {
    char *folder = path_join(study->request.folder, row->key);
    DIR *listing = opendir(folder);
    bool ok = true;
    for (const struct dirent *entry; ok && listing && (entry = readdir(listing));) {
        char *path = path_join(folder, entry->d_name);
        if (fnmatch("seed+([0-9])", entry->d_name, FNM_EXTMATCH) == 0)
            ok = run_claim(&(RunRequest){.folder = path, .outputs = row_outputs(row)}, true, error);
        else if (fnmatch("seed+([0-9]).safetensors", entry->d_name, FNM_EXTMATCH) == 0)
            ok = file_remove(path, error);
        free(path);
    }
    if (listing)
        closedir(listing);
    free(folder);
    return ok;
}

// The record goes first and comes back last, so that it never vouches for an earlier study's runs.
bool study_begin(Study *study, Error *error) {
    const RunRequest *request = &study->request;
    char *recipe = recipe_print(&request->recipe), *record = json_dumps(study->record, JSON_INDENT(1));
    bool ok = request->resume ? run_lock(study->base, error) : run_clear(study->base, request, recipe, error);
    for (const Row *row = study->rows; ok && request->overwrite && row < study->rows + study->row_count; row++)
        ok = !row->key || clear_row(study, row, error);
    ok = ok && run_write_text(study->base, RECIPE_FILE, recipe, error) && run_data_record(study->base, error) &&
         (!request->split || run_write_text(study->base, SPLIT_FILE, request->split, error)) &&
         run_write_text(study->base, STUDY_FILE, record, error) &&
         file_remove(study->base->workshop.starting_path, error);
    free(recipe);
    free(record);
    return ok;
}

void study_free(Study *study) {
    for (Row *row = study->rows; row != study->rows + study->row_count; row++) {
        for (int i = 0; i < row->replicate_count; i++) {
            free(row->replicates[i].folder);
            free(row->replicates[i].model);
            evaluation_free(&row->replicates[i].evaluation);
        }
        free(row->replicates);
        free(row->name);
        free(row->path);
        free(row->key);
    }
    free(study->rows);
    free(study->split_record);
    json_decref(study->record);
    tags_free(&study->tags);
    free(study->scored.indices);
}
