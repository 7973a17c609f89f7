#include "cli/command.h"
#include "cli/training.h"
#include "jobs/report.h"

static bool run(Parser *parser, Error *error) {
    static const char *const outputs[] = {TRAINER_FILES(""), REPORT_FILES, NULL};
    Training training = {.request = {.recipe = recipe_defaults(), .epoch_share = 0.25, .outputs = outputs}};
    training.request.recipe.anchors = ANCHORS_BY_CLASSES;
    bool ok = training_open(&training, parser, false, error);
    if (ok) {
        Recipe recipe = recipe_continued(&training.run.recipe, training.run.recipe.finetune_rate);
        ok = training_run(&training, &recipe, "finetune", error);
    }
    training_close(&training, ok ? NULL : error);
    return ok;
}

const Command command_finetune = {"finetune", "MODEL DATA --out DIR", "train a model further, at a lower rate", run};
