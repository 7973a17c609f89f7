#include "train/run.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/stretch.h"
#include "nn/formats/darknet_file.h"
#include "nn/formats/model_file.h"
#include "nn/transfer.h"
#include "prune/prune.h"
#include "train/classes.h"
#include "train/freeze.h"
#include "train/run_data.h"
#include "train/stepper.h"
#include "train/teacher.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int least_epochs(const RunRequest *request) {
    return request->least_epochs + (request->prunes ? request->recipe.rounds - 1 : 0);
}

int run_epochs_for(const RunRequest *request, int images, double share) {
    double epochs = fmin(fmax(1720 / sqrt(images), 60), 300);
    double suited = 4 * rint(epochs / 4) * (request->weights ? 1 : 2);
    return GREATER((int)lrint(share * request->recipe.length * suited), GREATER(least_epochs(request), 1));
}

static int count_labels(const Subset *subset) {
    int count = 0;
    for (int i = 0; i < subset->count; i++)
        count += subset_sample(subset, i)->label_count;
    return count;
}

static bool check_outputs(const Dataset *dataset, const RunRequest *request, Error *error) {
    bool ok = dataset_check_output(dataset, request->folder, error);
    for (const char *const *name = request->outputs; ok && *name; name++) {
        char *path = path_join(request->folder, *name);
        ok = dataset_check_output(dataset, path, error);
        free(path);
    }
    return ok;
}

bool run_open_data(Run *run, const RunRequest *request, const char *known, char **record, Error *error) {
    run->shares_dataset = request->dataset != NULL;
    run->dataset = request->dataset ? request->dataset : run_data_open(request, &run->reading, error);
    if (!run->dataset || !check_outputs(run->dataset, request, error))
        return false;
    if (run->shares_dataset)
        *record = request->split ? text_copy(request->split) : NULL;
    else if (known && split_restore(run->dataset, known))
        *record = text_copy(known);
    else if (!split_complete(run->dataset, (uint64_t)request->recipe.seed, record, error))
        return false;
    else if (!*record)
        split_leave_out_trained(run->dataset, known, record);
    if (!*record)
        *record = split_record(run->dataset);
    if (!dataset_has_split(run->dataset, SPLIT_VALIDATION))
        return FAIL(error, "%s: the model was trained on all of its validation images; set new ones aside",
                    request->data);
    const Subset *training = &run->workshop.training, *validation = &run->workshop.validation;
    run->workshop.training = subset_of_split(run->dataset, SPLIT_TRAIN);
    run->workshop.validation = subset_of_split(run->dataset, SPLIT_VALIDATION);
    if (count_labels(training) == 0 || count_labels(validation) == 0)
        return FAIL(error, "%s: its %s images have no labels; 'espalier check' shows what was read", request->data,
                    count_labels(training) ? "validation" : "training");
    if (!run->shares_dataset)
        log_note("%s: %d training and %d validation images, %d class%s", request->data, training->count,
                 validation->count, run->dataset->class_count, run->dataset->class_count == 1 ? "" : "es");
    return true;
}

// A split that an earlier model recorded is kept, or its training images would leak into validation.
static const char *known_split(const Model *source, const Model *teacher) {
    return source && source->split ? source->split : teacher ? teacher->split : NULL;
}

// Trained heads give sizes as multiples of the anchors that they were trained with.
static void take_anchors(Heads *heads, const Heads *source, const char *path) {
    if (heads->level_count != source->level_count || heads->anchor_count != source->anchor_count)
        return;
    bool differ = false;
    for (int i = 0; i < heads->level_count * heads->anchor_count * 2; i++) {
        differ |= heads->anchors[i] != source->anchors[i];
        heads->anchors[i] = source->anchors[i];
    }
    if (differ)
        log_note("starting from the anchors of %s, not the cfg's", path);
}

// Heads of the right size are loaded whole, so a class that has moved in the list must take its rows along. Those of
// another size still know what an object is and where its edges lie, which a short run has no time to learn.
static bool load_weights(Run *run, const RunRequest *request, const Model *source, Error *error) {
    bool fit = source->graph.heads.class_count == run->dataset->class_count;
    if (!fit && request->recipe.heads == HEADS_FRESH)
        return model_transfer(run->model, source, request->weights, error);
    Model *sorted = classes_adopt(source, request->weights, run->dataset, (uint64_t)request->recipe.seed, error);
    bool ok = sorted && model_transfer(run->model, sorted, request->weights, error);
    if (ok)
        log_note("  it knows %d of the data's %d classes by name; any others start afresh",
                 classes_known(source, run->dataset), run->dataset->class_count);
    model_free(sorted);
    return ok;
}

static bool build_model(Run *run, const RunRequest *request, Cfg *cfg, const Model *source, Error *error) {
    run->model = model_build(cfg, run->dataset->class_count, run->dataset->class_names, error);
    if (!run->model)
        return false;
    model_initialize(run->model, (uint64_t)request->recipe.seed);
    if (!request->weights)
        log_note("Starting from scratch; pretrained --weights need fewer images and epochs");
    if (source ? !load_weights(run, request, source, error)
               : request->weights && !darknet_load_backbone(run->model, request->weights, error))
        return false;
    if (run->teacher)
        take_anchors(&run->model->graph.heads, &run->teacher->graph.heads, request->teacher);
    else if (source && source->graph.heads.class_count == run->dataset->class_count)
        take_anchors(&run->model->graph.heads, &source->graph.heads, request->weights);
    return true;
}

// The source as it is, or with the data's classes if it does not know them all.
static bool continue_model(Run *run, const RunRequest *request, const Model *source, Error *error) {
    int known = classes_known(source, run->dataset);
    if (known == run->dataset->class_count) {
        classes_warn_of_absent(source, run->dataset);
        run->model = model_copy(source);
        return true;
    }
    if (request->resume)
        return FAIL(error, "%s: has other classes than the run in %s", request->data, request->folder);
    log_note("%s has other classes than %s, so the model takes the data's: %d kept, %d new, %d dropped", request->data,
             request->weights, known, run->dataset->class_count - known,
             GREATER(source->graph.heads.class_count - known, 0));
    run->has_new_classes = true;
    run->model = classes_adopt(source, request->weights, run->dataset, (uint64_t)request->recipe.seed, error);
    if (run->model && run->teacher)
        take_anchors(&run->model->graph.heads, &run->teacher->graph.heads, request->teacher);
    return run->model != NULL;
}

static void take_width(Cfg *cfg, const Model *model) {
    Error ignored; // the model was built from this text
    Cfg *own = cfg_parse(model->cfg, "its cfg", &ignored);
    Section *net = cfg_find(own, "net");
    const Entry *width = net ? cfg_entry(net, "width_multiple") : NULL;
    if (width)
        cfg_set(cfg, "net", "width_multiple", width->value);
    cfg_free(own);
}

static bool check_same_cfg(const Run *run, const RunRequest *request, Cfg *cfg, Error *error) {
    if (request->width == 0)
        take_width(cfg, run->model);
    Model *model = model_build(cfg, run->model->graph.heads.class_count, NULL, error);
    if (!model)
        return false;
    bool same = strcmp(model->cfg, run->model->cfg) == 0;
    model_free(model);
    return same || FAIL(error, "%s: is not the cfg that the run in %s began with, or has another --width", request->cfg,
                        request->folder);
}

static bool open_teacher(Run *run, const RunRequest *request, Error *error) {
    if (!request->teacher)
        return true;
    run->workshop.teacher = run->teacher = model_read(request->teacher, error);
    if (run->teacher)
        model_drop_spreads(run->teacher);
    return run->teacher != NULL;
}

// A darknet backbone is no model, and leaves `source` NULL. `cfg` may be NULL.
static bool open_source(const char *path, Cfg *cfg, Model **source, Error *error) {
    bool darknet = cfg && cfg_is_darknet(cfg) && file_exists(path);
    if (darknet && darknet_is_backbone(path))
        return true;
    *source =
        darknet && darknet_is_weights(path) ? darknet_read_with(path, cfg, error) : model_read_to_change(path, error);
    return *source != NULL;
}

// The small inputs come first, so that a slip in them shows before every image is decoded.
static bool open_inputs(Run *run, const RunRequest *request, Error *error) {
    char *checkpoint = path_join(request->folder, request->outputs[0]), *record = NULL;
    const char *weights = request->resume ? checkpoint : request->weights;
    Cfg *cfg = request->cfg ? model_read_cfg(request->cfg, request->width, error) : NULL;
    bool ok = !request->cfg || (cfg && model_check_cfg(request->cfg, request->width, error));
    Model *source = NULL;
    ok = ok && (!weights || open_source(weights, cfg, &source, error)) && open_teacher(run, request, error) &&
         run_open_data(run, request, known_split(source, run->teacher), &record, error);
    if (ok && source && (request->resume || !cfg))
        ok = continue_model(run, request, source, error) && (!cfg || check_same_cfg(run, request, cfg, error));
    else if (ok)
        ok = build_model(run, request, cfg, source, error);
    ok = ok && (!run->teacher || teacher_sort_classes(&run->teacher, request->teacher, run->model, error));
    run->workshop.teacher = run->teacher;
    if (ok) {
        free(run->model->split);
        run->model->split = record;
    } else {
        free(record);
    }
    model_free(source);
    cfg_free(cfg);
    free(checkpoint);
    return ok;
}

static bool settle_recipe(Run *run, const RunRequest *request, Error *error) {
    Recipe *recipe = &run->recipe, recorded = recipe_defaults();
    *recipe = request->recipe;
    if (request->resume && !run_read_recipe(request, &recorded, error))
        return false;
    if (recipe->anchors == ANCHORS_BY_CLASSES)
        recipe->anchors = run->has_new_classes ? ANCHORS_AUTO : ANCHORS_KEEP;
    double stretch = request->prunes ? recipe_recovery(recipe).length : 1;
    int suited = run_epochs_for(request, run->workshop.training.count, request->epoch_share * stretch);
    if (recipe->epochs == 0)
        recipe->epochs = request->resume ? recorded.epochs : suited;
    if (recipe->size == 0)
        recipe->size = run->model->size;
    run->model->size = recipe->size;
    if (recipe->epochs < least_epochs(request))
        return FAIL(error, "this job needs at least %d epochs, one for each stage", least_epochs(request));
    const char *key = request->resume ? recipe_difference(recipe, &recorded) : NULL;
    return !key ||
           FAIL(error, "%s: the run began with another %s (see its " RECIPE_FILE "); resume it without that change",
                request->folder, key);
}

// A timing would make runs with one table differ, and no cut is timed for a table of another device's name.
static void trust_table(Latencies *latencies) {
    char *name = text_format("%s (as tabulated)", latencies->device);
    snprintf(latencies->device, sizeof latencies->device, "%.*s", (int)sizeof latencies->device - 1, name);
    free(name);
}

// A resumed run reads its own table, so that it decides as it would have.
static bool settle_goal(Run *run, const RunRequest *request, Error *error) {
    const Recipe *recipe = &run->recipe;
    Workshop *workshop = &run->workshop;
    workshop->goal = recipe->most_drop >= 0 ? (Goal){.kind = GOAL_SPEEDUP, .value = 1}
                                            : (Goal){.kind = recipe->goal, .value = recipe->goal_value};
    run->model->size = recipe->size;
    char *own = path_join(run->folder, LATENCY_FILE);
    const char *table = request->resume ? own : request->latency;
    bool ok = (!table || dataset_check_output(run->dataset, table, error) || file_exists(table)) &&
              prune_settle_goal(&workshop->goal, workshop->device, workshop->precision, run->model, table,
                                &run->latencies, error);
    if (ok && request->latency && !request->resume &&
        latencies_are_of(&run->latencies, workshop->device, workshop->precision))
        trust_table(&run->latencies);
    free(own);
    return ok;
}

static bool check_recipe(Run *run, const RunRequest *request, Error *error) {
    const Recipe *recipe = &run->recipe;
    Workshop workshop = run->workshop;
    workshop.teacher = request->prunes && recipe->slim_distills ? run->model : run->teacher;
    int parts;
    if (!model_check_size(run->model, recipe->size, error) || !freeze_layers(run->model, recipe->freeze, error) ||
        !stepper_plan(&workshop, run->model, recipe, &parts, error))
        return false;
    return (recipe->sparsity != SPARSITY_AUTO && !request->prunes) || settle_goal(run, request, error);
}

static bool start_folder(Run *run, const RunRequest *request, Error *error) {
    const Recipe *recipe = &run->recipe;
    Subset training = subset_stretch(&run->workshop.training, run->model->stretch_width, run->model->stretch_height);
    Heads *heads = &run->model->graph.heads;
    int count = heads->level_count * heads->anchor_count;
    char *text = recipe_print(recipe), *plot = path_join(run->folder, ANCHORS_FILE),
         *table = path_join(run->folder, LATENCY_FILE);
    AnchorPolicy policy = run->teacher && recipe->anchors == ANCHORS_AUTO ? ANCHORS_KEEP : recipe->anchors;
    bool ok = anchors_choose(policy, &training, recipe->size, recipe->anchor_ratio, (uint64_t)recipe->seed,
                             heads->anchors, count, error) &&
              (!run->teacher || teacher_check(run->teacher, run->model, error)) &&
              run_clear(run, request, text, error) && run_write_text(run, RECIPE_FILE, text, error) &&
              run_data_record(run, error) &&
              (!run->model->split || run_write_text(run, SPLIT_FILE, run->model->split, error)) &&
              (!run->latencies.count || latencies_write(&run->latencies, table, error)) &&
              anchors_plot(&training, recipe->size, heads->anchors, count, plot, error);
    subset_free_stretched(&training);
    free(text);
    free(plot);
    free(table);
    return ok;
}

bool run_check(Run *run, const RunRequest *request, Error *error) {
    run->folder = request->folder;
    if (file_exists(request->folder))
        return FAIL(error, "%s: is a file; --out takes a folder", request->folder);
    return run_check_folder(request, error) && open_inputs(run, request, error) && settle_recipe(run, request, error) &&
           check_recipe(run, request, error);
}

bool run_open(Run *run, const RunRequest *request, Error *error) {
    run->folder = request->folder;
    return (!folder_exists(run->folder) || run_lock(run, error)) && run_check(run, request, error) &&
           (request->resume ? run_lock(run, error) : start_folder(run, request, error));
}

void run_close(Run *run) {
    if (run->lock > 0)
        close(run->lock);
    model_free(run->model);
    model_free(run->teacher);
    latencies_free(&run->latencies);
    free(run->workshop.starting_path);
    free(run->workshop.training.indices);
    free(run->workshop.validation.indices);
    if (run->dataset && !run->shares_dataset)
        dataset_free(run->dataset);
    *run = (Run){0};
}
