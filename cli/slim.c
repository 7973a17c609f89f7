#include "jobs/slim.h"

#include "cli/command.h"
#include "cli/training.h"

static void print_table(const Slimming *slimming) {
    Table table = slimming_table(slimming);
    for (int row = 0; row < TABLE_ROWS; row++) {
        printf("%-12s", table.cells[row][0]);
        for (int column = 1; column < TABLE_COLUMNS; column++)
            printf(" %11s", table.cells[row][column]);
        putchar('\n');
    }
    printf("\nmodel:  %s\nreport: %s\n", slimming->variants[VARIANT_PRUNED].path, slimming->report_path);
}

static json_t *describe(const Slimming *slimming) {
    json_t *result = json_object();
    for (int kind = 0; kind < VARIANT_COUNT; kind++) {
        const Variant *variant = &slimming->variants[kind];
        const Scores *scores = &variant->scores;
        json_object_set_new(result, variant->name,
                            json_pack("{so sI si sf sI sf sf sf sf sf}", "model",
                                      variant->path ? json_text(variant->path) : json_null(), "parameters",
                                      (json_int_t)variant->summary.parameters, "channels", variant->summary.channels,
                                      "gflops", variant->summary.gflops, "bytes", (json_int_t)variant->bytes,
                                      "latency_ms", variant->latency_ms, "precision", scores->precision, "recall",
                                      scores->recall, "map50", scores->map50, "map50_95", scores->map50_95));
    }
    json_object_set_new(result, "report", json_text(slimming->report_path));
    return result;
}

static bool run(Parser *parser, Error *error) {
    Training training = {.request = {.recipe = recipe_defaults(),
                                     .prunes = true,
                                     .least_epochs = STAGE_COUNT,
                                     .epoch_share = 1,
                                     .outputs = slim_outputs}};
    training.request.recipe.anchors = ANCHORS_KMEANS;
    training.request.recipe.sparsity = SPARSITY_AUTO;
    Slimming slimming = {0};
    bool ok = training_open(&training, parser, true, error) && slim(&training.run, &slimming, error);
    if (ok && training.json)
        print_json(describe(&slimming));
    else if (ok)
        print_table(&slimming);
    slimming_free(&slimming);
    training_close(&training);
    return ok;
}

const Command command_slim = {"slim", "CFG DATA --out DIR",
                              "the whole job: anchors, train, sparsify, prune, fine-tune, report", run};
