#include "jobs/slim.h"

#include "cli/command.h"
#include "cli/pruning.h"
#include "cli/training.h"

static void print_table(const Slimming *slimming) {
    print_variants(slimming->variants, VARIANT_COUNT);
    printf("\nmodel:  %s\nreport: %s\n", slimming->variants[VARIANT_PRUNED].path, slimming->report_path);
}

static json_t *describe(const Slimming *slimming) {
    json_t *result = json_object();
    for (int kind = 0; kind < VARIANT_COUNT; kind++)
        json_object_set_new(result, slimming->variants[kind].name, variant_json(&slimming->variants[kind]));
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
    training_close(&training, ok ? NULL : error);
    return ok;
}

const Command command_slim = {"slim", "CFG DATA --out DIR",
                              "the whole job: anchors, train, sparsify, prune, fine-tune, report", run};
