#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/compute.h"
#include "cli/data_options.h"
#include "cli/models.h"
#include "cli/outputs.h"
#include "cli/scores.h"
#include "jobs/figures/board.h"
#include "jobs/labelled.h"
#include "nn/formats/model_file.h"
#include "train/trainer.h"

typedef struct {
    const char *data;
    OptionList given_names;
    int split;
    bool overwrite;
    Compute compute;

    Board board;
    Model *models[MOST_SUBJECTS];
    char *names[MOST_SUBJECTS], *run_names[MOST_SUBJECTS]; // for each model, and for each argument
    Dataset *dataset;
    Subset samples;
} Comparison;

// `file` lies in the run's folder, or is NULL where the argument is a model.
static bool add_model(Comparison *comparison, const char *argument, const char *file, const char *name,
                      const char *variant, bool with_logs, Error *error) {
    int index = comparison->board.count;
    if (index == MOST_SUBJECTS)
        return FAIL(error, "a report compares at most %d models, and a slim run has two", MOST_SUBJECTS);
    char *path = file ? path_join(argument, file) : text_copy(argument);
    comparison->models[index] = model_read(path, error);
    free(path);
    if (!comparison->models[index])
        return false;
    comparison->names[index] = variant ? text_format("%s, %s", name, variant) : text_copy(name);
    comparison->board.subjects[comparison->board.count++] = (Subject){.name = comparison->names[index],
                                                                      .model = comparison->models[index],
                                                                      .run = with_logs ? argument : NULL,
                                                                      .run_name = name};
    return true;
}

static bool add_argument(Comparison *comparison, const char *argument, const char *name, Error *error) {
    if (!folder_exists(argument))
        return add_model(comparison, argument, NULL, name, NULL, false, error);
    if (folder_has_file(argument, BEST_FILE))
        return add_model(comparison, argument, BEST_FILE, name, NULL, true, error);
    if (!folder_has_file(argument, "pruned.safetensors"))
        return FAIL(error,
                    "%s: holds neither " BEST_FILE
                    " nor pruned.safetensors, so it is not a finished run; labelled images go after --data",
                    argument);
    return add_model(comparison, argument, "dense.safetensors", name, "dense", false, error) &&
           add_model(comparison, argument, "pruned.safetensors", name, "pruned", true, error);
}

static bool open_inputs(Comparison *comparison, const Parser *parser, Error *error) {
    models_name((const char *const *)parser->arguments, parser->argument_count, comparison->run_names);
    for (int i = 0; i < parser->argument_count; i++) {
        const char *name = comparison->given_names.count ? comparison->given_names.items[i] : comparison->run_names[i];
        if (!add_argument(comparison, parser->arguments[i], name, error))
            return false;
    }
    if (!comparison->data)
        return true;
    comparison->dataset = data_open(comparison->data, false, error);
    return comparison->dataset && split_shared(comparison->dataset, comparison->models, comparison->board.count,
                                               &comparison->split, &comparison->samples, error);
}

static bool open_device(Comparison *comparison, Error *error) {
    bool ok = compute_open(&comparison->compute, error);
    for (int i = 0; ok && i < comparison->board.count; i++)
        ok = compute_adopt(&comparison->compute, comparison->models[i], comparison->names[i], error);
    return ok;
}

static bool claim_outputs(const Comparison *comparison, Error *error) {
    static const char *const names[] = {REPORT_FILES};
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(names); i++) {
        char *path = path_join(comparison->board.folder, names[i]);
        ok = output_file_prepare(path, comparison->overwrite, comparison->dataset, error);
        free(path);
    }
    return ok && board_clear(&comparison->board, error);
}

static bool write_report(Comparison *comparison, Error *error) {
    Board *board = &comparison->board;
    board->samples = comparison->data ? &comparison->samples : NULL;
    board->device = comparison->compute.device;
    board->precision = comparison->compute.precision;
    board->threads = comparison->compute.threads;
    if (!board_open(board, board->count > 1 ? "Models compared" : board->subjects->name, error))
        return false;
    if (comparison->data)
        page_text(&board->page, "p",
                  ISOLATED ": %d images (%s), scored by the COCO protocol, each model at its own size.",
                  comparison->data, comparison->samples.count, split_choice_name(comparison->split));
    else
        log_note("--data DATA would add scores, curves of precision and recall, confusion and pictures.");
    if (!board_close(board, board_fill(board, true, error), error))
        return false;
    char *path = path_join(board->folder, REPORT_FILE);
    puts(path);
    free(path);
    return true;
}

static bool run(Parser *parser, Error *error) {
    Comparison comparison = {0};
    option_text(parser, "out", "DIR", &comparison.board.folder, "the folder for the page and its figures (required)");
    option_text(parser, "data", "DATA", &comparison.data, "labelled images, for all but the training curves");
    split_option(parser, &comparison.split);
    option_list(parser, "name", "TEXT", &comparison.given_names,
                "once for each run, in order (default: from its path)");
    option_flag(parser, "overwrite", &comparison.overwrite, "replace the report in DIR");
    compute_options(parser, &comparison.compute);
    if (!options_parse(parser, 1, MOST_SUBJECTS, error))
        return false;
    if (!comparison.board.folder)
        return FAIL_USAGE(parser, error, "report needs --out DIR");
    if (comparison.given_names.count && comparison.given_names.count != parser->argument_count)
        return FAIL_USAGE(parser, error, "give --name once for each of the %d runs or models", parser->argument_count);
    if (comparison.split != SPLIT_UNCHOSEN && !comparison.data)
        return FAIL_USAGE(parser, error, "--split needs --data");
    bool ok = open_inputs(&comparison, parser, error) && (!comparison.data || open_device(&comparison, error)) &&
              claim_outputs(&comparison, error) && write_report(&comparison, error);
    compute_close(&comparison.compute);
    for (int i = 0; i < MOST_SUBJECTS; i++) {
        model_free(comparison.models[i]);
        free(comparison.names[i]);
        free(comparison.run_names[i]);
    }
    free(comparison.samples.indices);
    dataset_free(comparison.dataset);
    return ok;
}

const Command command_report = {"report", "RUN|MODEL... --out DIR", "compare runs and models, in figures and one page",
                                run};
