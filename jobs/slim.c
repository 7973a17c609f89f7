#include "jobs/slim.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "jobs/cutter.h"
#include "jobs/report.h"
#include "nn/formats/model_file.h"

#include <math.h>
#include <stdio.h>

#define CUT_FILE "cut.safetensors"
#define ARCHITECTURE_FILE "pruned.cfg"
#define ROUND_FILES(suffix)                                                                                            \
    TRAINER_FILES("sparse" suffix "/"), "sparse" suffix "/" CUT_FILE, TRAINER_FILES("finetune" suffix "/")

const char *const stage_names[STAGE_COUNT] = {"dense", "sparse", "finetune"};
static const char *const variant_names[VARIANT_COUNT] = {"dense", "sparse", "cut", "pruned"};

_Static_assert(MOST_ROUNDS == 8, "each round's files are listed");
const char *const slim_outputs[] = {
    TRAINER_FILES("dense/"), ROUND_FILES(""),      ROUND_FILES("-2"), ROUND_FILES("-3"), ROUND_FILES("-4"),
    ROUND_FILES("-5"),       ROUND_FILES("-6"),    ROUND_FILES("-7"), ROUND_FILES("-8"), "dense.safetensors",
    "sparse.safetensors",    "pruned.safetensors", ARCHITECTURE_FILE, REPORT_FILES,      NULL};

// With a most drop, each round aims at this much more speed than the one before.
static const double SEARCH_STEP = 1.25;

static int stage_epochs(const Recipe *recipe, Stage stage) {
    Recovery recovery = recipe_recovery(recipe);
    double epochs = recipe->epochs / recovery.length;
    int sparse = GREATER((int)lrint(recovery.sparse_share * epochs), recipe->most_drop < 0 ? recipe->rounds : 1);
    sparse = LESSER(sparse, recipe->epochs - 2);
    int finetune = GREATER(LESSER((int)lrint(recovery.finetune_share * epochs), recipe->epochs - sparse - 1), 1);
    return stage == STAGE_SPARSE ? sparse : stage == STAGE_FINETUNE ? finetune : recipe->epochs - sparse - finetune;
}

static Recipe stage_recipe(const Recipe *whole, Stage stage, int round) {
    Recipe recipe = *whole;
    if (stage != STAGE_DENSE) {
        Recovery recovery = recipe_recovery(whole);
        recipe =
            recipe_continued(whole, (float)(stage == STAGE_SPARSE ? recovery.sparse_rate : recovery.finetune_rate));
        recipe.freeze[0] = 0; // any layer may lose channels, and must be able to make up for it
        recipe.seed ^= (2 * round + (int)stage) << 24; // or each stage would see the first one's batches again
    }
    if (stage != STAGE_SPARSE)
        recipe.sparsity = 0;
    int sharers = stage == STAGE_SPARSE && whole->most_drop < 0 ? whole->rounds : 1;
    recipe.epochs = (stage_epochs(whole, stage) + round % sharers) / sharers;
    // The network needs some epochs to get used to plain images, and only a model that is kept gains by it.
    float plain_epochs = whole->plain_share * (float)stage_epochs(whole, STAGE_DENSE);
    if (stage != STAGE_DENSE)
        recipe.plain_share = stage == STAGE_SPARSE ? 0 : fminf(plain_epochs / (float)recipe.epochs, 1);
    return recipe;
}

// One sparse stage and its cut, and perhaps fine-tuning.
typedef struct {
    const Run *run;
    Workshop workshop; // with the round's goal
    int number;
    Slimming *result;
    const Model *dense; // once it is trained
} Round;

static char *stage_name(Stage stage, int round) {
    return round ? text_format("%s-%d", stage_names[stage], round + 1) : text_copy(stage_names[stage]);
}

// Takes over the model, which is NULL if making it failed.
static bool score(const Round *round, Model *model, VariantKind kind, Error *error) {
    const Workshop *workshop = &round->workshop;
    EvaluatorOptions options = workshop_evaluation(workshop, round->run->recipe.size);
    return variant_set(&round->result->variants[kind], model, workshop->device, &workshop->validation, &options, error);
}

static Model *run_stage(const Round *round, Stage stage, const Model *start, Error *error) {
    Recipe recipe = stage_recipe(&round->run->recipe, stage, round->number);
    char *name = stage_name(stage, round->number), *folder = path_join(round->run->folder, name);
    Trained trained;
    Workshop workshop = round->workshop;
    if (stage != STAGE_DENSE && recipe.slim_distills)
        workshop.teacher = round->dense;
    bool ok = train(&workshop, start, &recipe, name, folder, &trained, error);
    free(name);
    free(folder);
    if (!ok)
        return NULL;
    free(trained.history.epochs);
    return trained.best;
}

// The cut is kept, since timing has a say in it and a resumed run must go on with the same one.
static Model *cut(const Round *round, const Model *sparse, Error *error) {
    const Workshop *workshop = &round->workshop;
    const Recipe *recipe = &round->run->recipe;
    Cutter cutter = {.device = workshop->device,
                     .precision = workshop->precision,
                     .training = &workshop->training,
                     .seed = (uint64_t)recipe->seed,
                     .score = recipe->score,
                     .multiple = WIDTH_MULTIPLE};
    char *name = stage_name(STAGE_SPARSE, round->number),
         *path = text_format("%s/%s/" CUT_FILE, round->run->folder, name);
    bool kept = file_exists(path);
    Model *model = kept ? model_read(path, error) : cutter_reach(&cutter, round->dense, sparse, &workshop->goal, error);
    if (model && !kept && !model_write(model, path, error)) {
        model_free(model);
        model = NULL;
    }
    free(name);
    free(path);
    return model;
}

static bool sparsify_and_cut(const Round *round, const Model *start, Error *error) {
    const Variant *sparse = &round->result->variants[VARIANT_SPARSE], *bare = &round->result->variants[VARIANT_CUT];
    if (!score(round, run_stage(round, STAGE_SPARSE, start, error), VARIANT_SPARSE, error) ||
        !score(round, cut(round, sparse->model, error), VARIANT_CUT, error))
        return false;
    log_note("cut %d of %d channels: mAP50 went from %.3f to %.3f", sparse->summary.channels - bare->summary.channels,
             sparse->summary.channels, sparse->scores.map50, bare->scores.map50);
    return true;
}

static bool finetune(const Round *round, Error *error) {
    const Variant *bare = &round->result->variants[VARIANT_CUT], *pruned = &round->result->variants[VARIANT_PRUNED];
    if (!score(round, run_stage(round, STAGE_FINETUNE, bare->model, error), VARIANT_PRUNED, error))
        return false;
    if (fitness(bare->scores.map50, bare->scores.map50_95) <= fitness(pruned->scores.map50, pruned->scores.map50_95))
        return true;
    log_note("no epoch of fine-tuning beat the cut model, so that is the result");
    return score(round, model_copy(bare->model), VARIANT_PRUNED, error);
}

static bool cut_to_goal(Round round, Error *error) {
    int count = round.run->recipe.rounds;
    for (round.number = 0; round.number < count; round.number++) {
        round.workshop.goal = goal_of_round(&round.run->workshop.goal, round.number, count);
        if (!sparsify_and_cut(&round, round.number ? round.result->variants[VARIANT_CUT].model : round.dense, error))
            return false;
    }
    round.number = 0;
    return finetune(&round, error);
}

// Swaps everything that comes after the dense model.
static void swap_rounds(Slimming *first, Slimming *second) {
    for (int kind = VARIANT_SPARSE; kind < VARIANT_COUNT; kind++) {
        Variant variant = first->variants[kind];
        first->variants[kind] = second->variants[kind];
        second->variants[kind] = variant;
    }
}

static Slimming slimming_start(void) {
    Slimming slimming = {0};
    for (int kind = 0; kind < VARIANT_COUNT; kind++)
        slimming.variants[kind].name = variant_names[kind];
    return slimming;
}

// Each round goes on from the last, until one loses too much; the dense model stands in until one has passed.
static bool cut_within_drop(Round round, Error *error) {
    Slimming *best = round.result;
    const Variant *dense = &best->variants[VARIANT_DENSE];
    bool ok = true, passed = true;
    if (dense->scores.map50 <= round.run->recipe.most_drop)
        log_warning("the dense model's mAP50 is only %.3f, so every cut will pass", dense->scores.map50);
    for (int kind = VARIANT_SPARSE; ok && kind < VARIANT_COUNT; kind++)
        ok = score(&round, model_copy(dense->model), (VariantKind)kind, error);
    for (round.number = 0; ok && passed && round.number < MOST_ROUNDS; round.number++) {
        const Model *start = best->variants[VARIANT_PRUNED].model;
        round.workshop.goal.value = pow(SEARCH_STEP, round.number + 1);
        Error ignored;
        if (!prune_can_reach(start, &round.workshop.goal, &ignored))
            break;
        Slimming trial = slimming_start();
        round.result = &trial;
        ok = sparsify_and_cut(&round, start, error) && finetune(&round, error);
        double change = trial.variants[VARIANT_PRUNED].scores.map50 - dense->scores.map50;
        passed = ok && -change <= round.run->recipe.most_drop;
        if (ok)
            log_note("aiming at %.2f times the speed, mAP50 changes by %+.3f, %s", round.workshop.goal.value, change,
                     passed         ? "which is allowed"
                     : round.number ? "so the round before is the result"
                                    : "so the model stays as it is");
        if (passed)
            swap_rounds(best, &trial);
        slimming_free(&trial);
    }
    return ok;
}

static bool keep(const Run *run, Variant *variant, Error *error) {
    char *name = text_format("%s.safetensors", variant->name);
    variant->path = path_join(run->folder, name);
    free(name);
    return model_write(variant->model, variant->path, error);
}

static void announce(const Recipe *recipe) {
    int dense = stage_epochs(recipe, STAGE_DENSE), sparse = stage_epochs(recipe, STAGE_SPARSE);
    int tuning = stage_epochs(recipe, STAGE_FINETUNE);
    if (recipe->most_drop >= 0)
        log_note("%d dense epochs, then rounds of %d with sparsity, a cut and %d of fine-tuning, until mAP50 drops by "
                 "more than %g",
                 dense, sparse, tuning, recipe->most_drop);
    else
        log_note("%d epochs: %d dense, %d with sparsity, a cut to --%s %g, and %d of fine-tuning", recipe->epochs,
                 dense, sparse, goal_names[recipe->goal], recipe->goal_value, tuning);
    log_note("  at %d pixels; the time left is for one stage", recipe->size);
}

bool slim(const Run *run, Slimming *slimming, Error *error) {
    *slimming = slimming_start();
    slimming->report_path = path_join(run->folder, REPORT_FILE);
    announce(&run->recipe);
    Round round = {run, run->workshop, 0, slimming, NULL};
    Variant *variants = slimming->variants;
    char *cfg = path_join(run->folder, ARCHITECTURE_FILE);
    bool ok = score(&round, run_stage(&round, STAGE_DENSE, run->model, error), VARIANT_DENSE, error) &&
              keep(run, &variants[VARIANT_DENSE], error);
    round.dense = variants[VARIANT_DENSE].model;
    ok = ok && (run->recipe.most_drop >= 0 ? cut_within_drop(round, error) : cut_to_goal(round, error)) &&
         keep(run, &variants[VARIANT_SPARSE], error) && keep(run, &variants[VARIANT_PRUNED], error) &&
         architecture_write(variants[VARIANT_PRUNED].model, cfg, error) &&
         variants_time(variants, VARIANT_COUNT, run->workshop.device, run->workshop.precision, error) &&
         report_write(run, slimming, error);
    free(cfg);
    return ok;
}

void slimming_free(Slimming *slimming) {
    for (int kind = 0; kind < VARIANT_COUNT; kind++)
        variant_clear(&slimming->variants[kind]);
    free(slimming->report_path);
}
