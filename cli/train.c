#include "cli/command.h"
#include "cli/training.h"
#include "jobs/report.h"

static bool run(Parser *parser, Error *error) {
    static const char *const outputs[] = {TRAINER_FILES(""), REPORT_FILES, NULL};
    Training training = {.request = {.recipe = recipe_defaults(), .epoch_share = 0.5, .outputs = outputs}};
    bool ok =
        training_open(&training, parser, true, error) && training_run(&training, &training.run.recipe, "train", error);
    training_close(&training, ok ? NULL : error);
    return ok;
}

const Command command_train = {"train", "CFG DATA --out DIR", "train a detector, from scratch or from --weights", run};
