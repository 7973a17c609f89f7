#include "cli/training.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/data_options.h"
#include "cli/launch.h"
#include "cli/models.h"
#include "cli/pruning.h"
#include "jobs/report.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <signal.h>

enum { UNSET = -1 };

// What the command line says on top of the recipe.
typedef struct {
    const char *file, *sparsity, *freeze;
    int epochs, size, batch, seed, patience, anchors, optimizer, curve, score, rounds;
    double rate, most_drop;
    bool sync_bn, no_sync_bn;
    GoalOptions goals;
} Choices;

static void declare_recipe(Parser *parser, Choices *choices, const Recipe *defaults, bool from_cfg) {
    static const char *const anchor_help[] = {
        [ANCHORS_KMEANS] = "cluster the labels; cluster if the anchors fit badly; or keep them (default: kmeans)",
        [ANCHORS_AUTO] = "cluster the labels; cluster if the anchors fit badly; or keep them (default: auto)",
        [ANCHORS_KEEP] = "cluster the labels; cluster if the anchors fit badly; or keep them (default: keep)",
        [ANCHORS_BY_CLASSES] = "cluster the labels; cluster if the anchors fit badly; or keep them (default: keep, or "
                               "auto for new classes)"};
    choices->epochs = choices->size = choices->batch = choices->seed = choices->patience = choices->rounds = UNSET;
    choices->anchors = choices->optimizer = choices->curve = choices->score = UNSET;
    choices->rate = choices->most_drop = UNSET;
    option_text(parser, "recipe", "RECIPE", &choices->file,
                "rates, schedule, augmentation and loss gains; options win");
    option_integer(parser, "epochs", &choices->epochs, 1, MOST_EPOCHS, "in all (default: sized from the data)");
    option_integer(parser, "size", &choices->size, 1, MOST_SIZE, "the input's side, in pixels (default: the model's)");
    option_integer(parser, "batch", &choices->batch, 1, MOST_BATCH,
                   "images in a batch, however many processes share it (default: 16)");
    option_integer(parser, "seed", &choices->seed, 0, INT_MAX, "of every random choice (default: 0)");
    option_among(parser, "anchors", anchor_words, COUNT_OF(anchor_words), &choices->anchors,
                 anchor_help[defaults->anchors]);
    option_among(parser, "optimizer", optimizer_words, COUNT_OF(optimizer_words), &choices->optimizer,
                 "(default: sgd)");
    option_number(parser, "rate", &choices->rate, 1e-9, 10,
                  from_cfg ? "the learning rate (default: 0.01, or 0.001 for adamw)"
                           : "the learning rate, of which fine-tuning takes 0.3 (default: 0.01, or 0.001 for adamw)");
    option_among(parser, "schedule", curve_words, COUNT_OF(curve_words), &choices->curve,
                 "how the rate falls (default: linear)");
    option_integer(parser, "patience", &choices->patience, 0, MOST_EPOCHS,
                   defaults->patience
                       ? "stop after this many epochs without a better score; 0 never stops (default: 100)"
                       : "stop after this many epochs without a better score (default: never)");
    option_text(parser, "freeze", "LAYERS", &choices->freeze,
                "leave these layers as they are: stem,down4 or stem..pool32");
    option_text(parser, "sparsity", "auto|LAMBDA", &choices->sparsity,
                defaults->sparsity == 0
                    ? "L1 on the BN gammas; auto prepares a later prune to the goal below (default: none)"
                    : "L1 on the BN gammas, to prepare for pruning (default: auto)");
    option_flag(parser, "sync-bn", &choices->sync_bn,
                "under mpirun: batch norm sees every process's images (default: if each has under 8)");
    option_flag(parser, "no-sync-bn", &choices->no_sync_bn, "under mpirun: it sees only its own process's");
    goal_options(parser, &choices->goals);
}

static int chosen(int choice, int otherwise) {
    return choice == UNSET ? otherwise : choice;
}

static bool apply_goal(Parser *parser, const Choices *choices, Recipe *recipe, Error *error) {
    Goal goal = {.kind = recipe->goal, .value = UNSET};
    if (!goal_options_apply(parser, &choices->goals, &goal, error))
        return false;
    if (choices->most_drop >= 0 && (goal.value >= 0 || choices->rounds != UNSET))
        return FAIL_USAGE(parser, error, "--max-drop finds its own goal and rounds; give it alone");
    if (goal.value >= 0) {
        recipe->goal = goal.kind;
        recipe->goal_value = (float)goal.value;
    }
    if (goal.value >= 0 || choices->most_drop >= 0)
        recipe->most_drop = (float)choices->most_drop;
    return goal_options_check_table(parser, &choices->goals, recipe->goal == GOAL_SPEEDUP || recipe->most_drop >= 0,
                                    error);
}

static bool apply_choices(Parser *parser, const Choices *choices, Recipe *recipe, Error *error) {
    if (choices->file && !recipe_read(recipe, choices->file, error))
        return false;
    recipe->epochs = chosen(choices->epochs, recipe->epochs);
    recipe->size = chosen(choices->size, recipe->size);
    recipe->batch = chosen(choices->batch, recipe->batch);
    recipe->seed = chosen(choices->seed, recipe->seed);
    recipe->patience = chosen(choices->patience, recipe->patience);
    recipe->anchors = (AnchorPolicy)chosen(choices->anchors, (int)recipe->anchors);
    recipe->curve = (Curve)chosen(choices->curve, (int)recipe->curve);
    recipe_set_optimizer(recipe, (Optimizer)chosen(choices->optimizer, (int)recipe->optimizer));
    recipe->rate = choices->rate < 0 ? recipe->rate : (float)choices->rate;
    recipe->score = (ScoreKind)chosen(choices->score, (int)recipe->score);
    recipe->rounds = chosen(choices->rounds, recipe->rounds);
    if (choices->sync_bn && choices->no_sync_bn)
        return FAIL_USAGE(parser, error, "give only one of --sync-bn and --no-sync-bn");
    recipe->sync_bn = choices->sync_bn ? SYNC_BN_ON : choices->no_sync_bn ? SYNC_BN_OFF : recipe->sync_bn;
    if (!apply_goal(parser, choices, recipe, error))
        return false;
    parser->misused = (choices->sparsity && !recipe_set_sparsity(recipe, choices->sparsity, error)) ||
                      (choices->freeze && !recipe_set_freeze(recipe, choices->freeze, error));
    return !parser->misused;
}

// Without pruning, a goal only tells automatic sparsity how far to go, and would otherwise pass unnoticed.
static bool check_goal_is_used(Parser *parser, const Choices *choices, const RunRequest *request, Error *error) {
    for (int kind = 0; kind < GOAL_KIND_COUNT; kind++)
        if (!isnan(choices->goals.values[kind]) && !request->prunes && request->recipe.sparsity != SPARSITY_AUTO)
            return FAIL_USAGE(parser, error,
                              "%s removes no channels, and --%s only steers --sparsity auto; slim prunes",
                              parser->command, goal_names[kind]);
    return true;
}

static bool check_usage(Parser *parser, const RunRequest *request, Error *error) {
    if (!request->folder)
        return FAIL_USAGE(parser, error, "%s needs --out DIR", parser->command);
    if (request->resume && request->overwrite)
        return FAIL_USAGE(parser, error, "--resume goes on with a run and --overwrite replaces it; give only one");
    if (request->cfg && (text_ends_with(request->cfg, ".pt") || text_ends_with(request->cfg, ".safetensors")))
        return FAIL_USAGE(parser, error, "%s: is a model, not a cfg; give a cfg, and the model as --weights",
                          request->cfg);
    return true;
}

// A study goes on unasked, since that replaces nothing.
static void take_study(RunRequest *request, const Parser *parser) {
    request->data = parser->arguments[0];
    if (!request->folder || request->overwrite)
        return;
    char *record = path_join(request->folder, request->outputs[0]);
    request->resume = file_exists(record) || run_is_starting(request->folder);
    free(record);
}

bool training_prepare(Training *training, Parser *parser, bool from_cfg, Error *error) {
    RunRequest *request = &training->request;
    Choices choices = {0};
    int cache = 4096;
    option_text(parser, "out", "DIR", &request->folder, "the run's folder");
    if (from_cfg) {
        option_text(parser, "weights", "MODEL", &request->weights, "start from these weights (default: from scratch)");
        width_option(parser, &request->width);
    }
    if (!request->prunes)
        option_text(parser, "teacher", "MODEL", &request->teacher, "also learn from this model's outputs");
    declare_recipe(parser, &choices, &request->recipe, from_cfg);
    if (request->prunes) {
        cut_options(parser, &choices.score, &choices.rounds);
        // A search takes as many epochs as it needs, and a study's rows all get the same.
        if (!training->is_study)
            option_number(parser, "max-drop", &choices.most_drop, 0, 1,
                          "find the fastest model that loses at most this much validation mAP50");
    }
    option_flag(parser, "resume", &request->resume, "go on with the run in DIR, with the settings that it began with");
    option_flag(parser, "overwrite", &request->overwrite, "replace the run in DIR");
    option_integer(parser, "cache", &cache, 0, 1 << 24, "the most megabytes of decoded images to keep (default: 4096)");
    compute_options(parser, &training->compute);
    option_flag(parser, "json", &training->json, "print the result as JSON");
    if (!options_parse(parser, 2, training->is_study ? -1 : 2, error))
        return false;
    request->reading = data_reading();
    request->latency = choices.goals.latency;
    request->data = parser->arguments[1];
    if (training->is_study)
        take_study(request, parser);
    else
        *(from_cfg ? &request->cfg : &request->weights) = parser->arguments[0];
    if (!check_usage(parser, request, error) || (request->resume && !run_recall(request, error)) ||
        !apply_choices(parser, &choices, &request->recipe, error) ||
        !check_goal_is_used(parser, &choices, request, error) || !launch_open_compute(&training->compute, error))
        return false;
    signal(SIGXFSZ, SIG_IGN); // a limit on file size is then reported like a full disk
    training->run.workshop = (Workshop){.device = training->compute.device,
                                        .team = training->compute.team,
                                        .precision = training->compute.precision,
                                        .threads = omp_get_max_threads(),
                                        .cache_bytes = (size_t)cache << 20,
                                        .save_spacing = 30};
    return true;
}

bool training_open(Training *training, Parser *parser, bool from_cfg, Error *error) {
    return training_prepare(training, parser, from_cfg, error) && run_open(&training->run, &training->request, error);
}

static void advise(const Training *training, Error *error) {
    const RunRequest *request = &training->request;
    char *checkpoint = path_join(request->folder, request->outputs[0]);
    bool starting = run_is_starting(request->folder);
    Error cause = *error;
    if (request->overwrite && !training->run.is_taken)
        error_set(error, "%s; nothing was replaced; make room or allow writing there, then repeat the command",
                  cause.message);
    else
        error_set(error, "%s; %s; make room or allow writing there, then repeat the command with --resume",
                  cause.message,
                  file_exists(checkpoint) && !starting ? "the last good checkpoint is kept"
                                                       : "this run has no checkpoint yet");
    free(checkpoint);
}

void training_close(Training *training, Error *failure) {
    if (failure && training->run.folder && error_is_of_writing(failure))
        advise(training, failure);
    run_close(&training->run);
    compute_close(&training->compute);
}

bool training_run(Training *training, const Recipe *recipe, const char *stage, Error *error) {
    const Run *run = &training->run;
    Trained trained;
    if (!train(&run->workshop, run->model, recipe, stage, run->folder, &trained, error))
        return false;
    const double *best = trained.history.epochs[trained.best_epoch].measures;
    char *path = path_join(run->folder, BEST_FILE);
    if (training->json)
        print_json(json_pack("{so si si sf sf sf sf}", "model", json_text(path), "epochs", trained.history.count,
                             "best_epoch", trained.best_epoch + 1, "precision", best[MEASURE_PRECISION], "recall",
                             best[MEASURE_RECALL], "map50", best[MEASURE_MAP50], "map50_95", best[MEASURE_MAP50_95]));
    else
        printf("%s: epoch %d of %d, with mAP50 %.3f and mAP50-95 %.3f on the validation images\n", path,
               trained.best_epoch + 1, trained.history.count, best[MEASURE_MAP50], best[MEASURE_MAP50_95]);
    free(path);
    bool ok = report_write_training(run, &trained, error);
    if (ok)
        log_note("report: %s/" REPORT_FILE, run->folder);
    trained_free(&trained);
    return ok;
}
