#include "jobs/slim.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "jobs/bench.h"
#include "jobs/report.h"
#include "nn/formats/model_file.h"
#include "prune/prune.h"

#include <math.h>
#include <stdio.h>

const char *const stage_names[STAGE_COUNT] = {"dense", "sparse", "finetune"};
static const char *const variant_names[VARIANT_COUNT] = {"dense", "sparse", "cut", "pruned"};

const char *const slim_outputs[] = {TRAINER_FILES("dense/"),
                                    TRAINER_FILES("sparse/"),
                                    TRAINER_FILES("finetune/"),
                                    "dense.safetensors",
                                    "sparse.safetensors",
                                    "pruned.safetensors",
                                    REPORT_FILES,
                                    NULL};

static int stage_epochs(const Recipe *recipe, Stage stage) {
    int sparse = GREATER((int)(recipe->sparse_share * (float)recipe->epochs), 1);
    int finetune = GREATER((int)(recipe->finetune_share * (float)recipe->epochs), 1);
    return stage == STAGE_SPARSE ? sparse : stage == STAGE_FINETUNE ? finetune : recipe->epochs - sparse - finetune;
}

static Recipe stage_recipe(const Recipe *whole, Stage stage) {
    Recipe recipe = *whole;
    if (stage != STAGE_DENSE) {
        recipe = recipe_continued(whole, stage == STAGE_SPARSE ? whole->sparse_rate : whole->finetune_rate);
        recipe.freeze[0] = 0;            // any layer may lose channels, and must be able to make up for it
        recipe.seed ^= (int)stage << 24; // or each stage would see the first one's batches again
    }
    if (stage != STAGE_SPARSE)
        recipe.sparsity = 0;
    recipe.epochs = stage_epochs(whole, stage);
    // The network needs some epochs to get used to plain images, and only a model that is kept gains by it.
    float plain_epochs = whole->plain_share * (float)stage_epochs(whole, STAGE_DENSE);
    if (stage != STAGE_DENSE)
        recipe.plain_share = stage == STAGE_SPARSE ? 0 : fminf(plain_epochs / (float)recipe.epochs, 1);
    return recipe;
}

static Model *run_stage(const Run *run, Stage stage, const Model *start, Slimming *slimming, Error *error) {
    Recipe recipe = stage_recipe(&run->recipe, stage);
    char *folder = path_join(run->folder, stage_names[stage]);
    Trained trained;
    bool ok = train(&run->workshop, start, &recipe, stage_names[stage], folder, &trained, error);
    free(folder);
    if (ok)
        slimming->histories[stage] = trained.history;
    return ok ? trained.best : NULL;
}

// Takes over the model, which is NULL if making it failed.
static bool score(const Run *run, Model *model, Variant *variant, Error *error) {
    const Workshop *workshop = &run->workshop;
    EvaluatorOptions options = workshop_evaluation(workshop, run->recipe.size);
    Evaluation evaluation;
    variant->model = model;
    if (!model || !evaluate(workshop->device, model, &workshop->validation, &options, &evaluation, error))
        return false;
    free(evaluation.classes);
    variant->scores = evaluation.all;
    variant->summary = model_summary(model, run->recipe.size);
    variant->bytes = model_file_size(model);
    return true;
}

static bool keep(const Run *run, Variant *variant, Error *error) {
    char *name = text_format("%s.safetensors", variant->name);
    variant->path = path_join(run->folder, name);
    free(name);
    return model_write(variant->model, variant->path, error);
}

static Model *cut(const Run *run, const Model *sparse, Error *error) {
    const Workshop *workshop = &run->workshop;
    bool *selected = prune_select(sparse, run->recipe.ratio, error);
    if (!selected)
        return NULL;
    Model *model = prune_cut_calibrated(workshop->device, workshop->precision, sparse, selected, &workshop->training,
                                        (uint64_t)run->recipe.seed, error);
    free(selected);
    return model;
}

static bool make_variants(const Run *run, Slimming *slimming, Error *error) {
    Variant *dense = &slimming->variants[VARIANT_DENSE], *sparse = &slimming->variants[VARIANT_SPARSE];
    Variant *bare = &slimming->variants[VARIANT_CUT], *pruned = &slimming->variants[VARIANT_PRUNED];
    if (!score(run, run_stage(run, STAGE_DENSE, run->model, slimming, error), dense, error) ||
        !keep(run, dense, error) ||
        !score(run, run_stage(run, STAGE_SPARSE, dense->model, slimming, error), sparse, error) ||
        !keep(run, sparse, error) || !score(run, cut(run, sparse->model, error), bare, error))
        return false;
    log_note("cut %d of %d channels: mAP50 went from %.3f to %.3f", sparse->summary.channels - bare->summary.channels,
             sparse->summary.channels, sparse->scores.map50, bare->scores.map50);
    if (!score(run, run_stage(run, STAGE_FINETUNE, bare->model, slimming, error), pruned, error))
        return false;
    if (fitness(bare->scores.map50, bare->scores.map50_95) > fitness(pruned->scores.map50, pruned->scores.map50_95)) {
        log_note("no epoch of fine-tuning beat the cut model, so that is the result");
        model_free(pruned->model);
        pruned->model = model_copy(bare->model);
        pruned->scores = bare->scores;
    }
    return keep(run, pruned, error);
}

// The two architectures take turns, so that a busy moment does not favour one.
static bool measure_latency(const Run *run, Slimming *slimming, Error *error) {
    enum { TURNS = 3, STEPS = 15 };
    BenchOptions options = {.size = run->recipe.size, .batch = 1, .steps = STEPS, .precision = run->workshop.precision};
    Variant *variants = slimming->variants;
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        Variant *variant = &variants[turn % 2 ? VARIANT_PRUNED : VARIANT_DENSE];
        BenchResult result;
        if (!bench_run(run->workshop.device, variant->model, &options, &result, error))
            return false;
        if (turn < 2 || 1000 * result.median < variant->latency_ms)
            variant->latency_ms = 1000 * result.median;
        bench_free(&result);
    }
    variants[VARIANT_SPARSE].latency_ms = variants[VARIANT_DENSE].latency_ms;
    variants[VARIANT_CUT].latency_ms = variants[VARIANT_PRUNED].latency_ms;
    return true;
}

bool slim(const Run *run, Slimming *slimming, Error *error) {
    *slimming = (Slimming){.report_path = path_join(run->folder, REPORT_FILE)};
    for (int kind = 0; kind < VARIANT_COUNT; kind++)
        slimming->variants[kind].name = variant_names[kind];
    log_note("%d epochs: %d dense, %d with sparsity, a cut of %g%% of the channels, and %d of fine-tuning",
             run->recipe.epochs, stage_epochs(&run->recipe, STAGE_DENSE), stage_epochs(&run->recipe, STAGE_SPARSE),
             100 * run->recipe.ratio, stage_epochs(&run->recipe, STAGE_FINETUNE));
    return make_variants(run, slimming, error) && measure_latency(run, slimming, error) &&
           report_write(run, slimming, error);
}

void slimming_free(Slimming *slimming) {
    for (int kind = 0; kind < VARIANT_COUNT; kind++) {
        if (slimming->variants[kind].model)
            model_free(slimming->variants[kind].model);
        free(slimming->variants[kind].path);
    }
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        free(slimming->histories[stage].epochs);
    free(slimming->report_path);
}

Table slimming_table(const Slimming *slimming) {
    static const struct {
        const char *label;
        int decimals;
        bool relative;
    } rows[TABLE_ROWS - 1] = {{"parameters", 0, true}, {"channels", 0, true},    {"GFLOPs", 3, true},
                              {"bytes", 0, true},      {"latency, ms", 2, true}, {"precision", 3, false},
                              {"recall", 3, false},    {"mAP50", 3, false},      {"mAP50-95", 3, false}};
    Table table = {0};
    double values[VARIANT_COUNT][TABLE_ROWS - 1];
    for (int kind = 0; kind < VARIANT_COUNT; kind++) {
        const Variant *variant = &slimming->variants[kind];
        const Scores *scores = &variant->scores;
        const double column[TABLE_ROWS - 1] = {(double)variant->summary.parameters,
                                               variant->summary.channels,
                                               variant->summary.gflops,
                                               (double)variant->bytes,
                                               variant->latency_ms,
                                               scores->precision,
                                               scores->recall,
                                               scores->map50,
                                               scores->map50_95};
        snprintf(table.cells[0][kind + 1], CELL_SIZE, "%s", variant->name);
        for (int row = 0; row < COUNT_OF(rows); row++) {
            values[kind][row] = column[row];
            snprintf(table.cells[row + 1][kind + 1], CELL_SIZE, "%.*f", rows[row].decimals, column[row]);
        }
    }
    snprintf(table.cells[0][TABLE_COLUMNS - 1], CELL_SIZE, "change");
    for (int row = 0; row < COUNT_OF(rows); row++) {
        double before = values[VARIANT_DENSE][row], change = values[VARIANT_PRUNED][row] - before;
        snprintf(table.cells[row + 1][0], CELL_SIZE, "%s", rows[row].label);
        if (rows[row].relative)
            snprintf(table.cells[row + 1][TABLE_COLUMNS - 1], CELL_SIZE, "%+.1f%%", 100 * change / before);
        else
            snprintf(table.cells[row + 1][TABLE_COLUMNS - 1], CELL_SIZE, "%+.3f", change);
    }
    return table;
}
