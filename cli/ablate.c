#include "base/files.h"
#include "cli/command.h"
#include "cli/scores.h"
#include "cli/training.h"
#include "jobs/ablate/tables.h"

#include <limits.h>

static json_t *line_json(const Study *study, const Row *row, int part) {
    Line line = study_line(study, row, part, WHOLE);
    json_t *result = line.tag ? json_pack("{so so}", "tag", json_text(line.tag), "value", json_text(line.value))
                              : json_pack("{so}", "name", json_text(row->name));
    json_t *deviations = json_object();
    for (int kind = 0; kind < STUDY_SCORES; kind++) {
        json_object_set_new(result, study_score_keys[kind], json_real(line.means[kind]));
        json_object_set_new(deviations, study_score_keys[kind], json_measure(line.deviations[kind]));
    }
    json_object_update_new(result, json_pack("{so si}", "sd", deviations, "labels", line.label_count));
    return result;
}

static json_t *run_json(const Study *study, const Row *row, int index) {
    const Replicate *replicate = &row->replicates[index];
    const Dataset *dataset = study->base->dataset;
    json_t *result = scores_json(&replicate->evaluation, dataset->class_names, dataset->class_count);
    if (!row->key)
        return result;
    json_object_update_new(
        result, json_pack("{si so}", "seed", study->request.recipe.seed + index, "model", json_text(replicate->model)));
    for (CostKind kind = 0; kind < COST_COUNT; kind++)
        json_object_set_new(result, study_cost_keys[kind], json_real(replicate->costs[kind]));
    return result;
}

static json_t *row_json(const Study *study, const Row *row) {
    json_t *result = line_json(study, row, WHOLE), *subsets = json_array(), *runs = json_array();
    for (CostKind kind = 0; kind < COST_COUNT; kind++)
        json_object_set_new(result, study_cost_keys[kind], json_measure(row_cost(row, kind)));
    for (int part = 0; part < row->replicates[0].evaluation.part_count; part++)
        json_array_append_new(subsets, line_json(study, row, part));
    for (int index = 0; index < row->replicate_count; index++)
        json_array_append_new(runs, run_json(study, row, index));
    json_object_update_new(result, json_pack("{so so}", "subsets", subsets, "runs", runs));
    return result;
}

static json_t *study_json(const Study *study) {
    json_t *rows = json_array();
    for (int i = 0; i < study->row_count; i++)
        json_array_append_new(rows, row_json(study, &study->rows[i]));
    return json_pack("{ss si ss si si so}", "split", split_name(study->split), "images", study->scored.count,
                     "protocol", protocol_names[study->protocol], "seeds", study->seed_count, "epochs",
                     study->request.recipe.epochs, "rows", rows);
}

static void print_tables(const Study *study) {
    char *text = study_print(study), *path = path_join(study->request.folder, MARKDOWN_FILE);
    printf("%s\ntables: %s, with " CSV_FILE " and " LATEX_FILE " beside it\n", text, path);
    free(text);
    free(path);
}

static bool parse(Study *study, Training *training, OptionList *by, Parser *parser, Error *error) {
    static const Split splits[] = {SPLIT_NONE, SPLIT_VALIDATION, SPLIT_TEST};
    int split = 0, protocol = 0;
    option_integer(parser, "seeds", &study->seed_count, 1, MOST_SEEDS, "runs of each row, from --seed on (default: 3)");
    option_choice(parser, "split", "auto|val|test", &split, "the images to score (auto: test, if there are any)");
    option_among(parser, "protocol", protocol_names, PROTOCOL_COUNT, &protocol,
                 "how to match and average (default: coco)");
    option_list(parser, "by", "TAG", by, "add a table by season, light, folder ...; may be repeated");
    option_text(parser, "tags", "FILE", &study->sheet, "a CSV file of tags (default: those in the data set)");
    option_text(parser, "classes", "A,B", &study->categories, "for results files: the names of category_id 0, 1 ...");
    if (!training_prepare(training, parser, true, error))
        return false;
    if (study->sheet && !by->count)
        return FAIL_USAGE(parser, error, "--tags needs --by, to say which column");
    if (training->request.recipe.most_drop >= 0)
        return FAIL(error, "a search for the fastest model would take more epochs than the other rows get; give a "
                           "goal, such as --speedup");
    if (training->request.recipe.seed > INT_MAX - study->seed_count)
        return FAIL_USAGE(parser, error, "%d seeds from %d on are too large; give a smaller --seed", study->seed_count,
                          training->request.recipe.seed);
    study->request = training->request;
    study->split = splits[split];
    study->protocol = (Protocol)protocol;
    study->tag_names = by->items;
    study->tag_name_count = by->count;
    for (int i = 1; i < parser->argument_count; i++)
        if (!study_add_row(study, parser->arguments[i], error))
            return false;
    return true;
}

static bool run(Parser *parser, Error *error) {
    Training training = {.request = {.recipe = recipe_defaults(), .prunes = true, .outputs = study_outputs},
                         .is_study = true};
    training.request.recipe.anchors = ANCHORS_KEEP;
    training.request.recipe.sparsity = SPARSITY_AUTO;
    training.request.recipe.patience = 0; // every row gets all its epochs
    Study study = {.base = &training.run, .seed_count = 3};
    OptionList by = {0};
    bool ok = parse(&study, &training, &by, parser, error) && ablate(&study, error);
    if (ok && training.json)
        print_json(study_json(&study));
    else if (ok)
        print_tables(&study);
    study_free(&study);
    training_close(&training, ok ? NULL : error);
    return ok;
}

const Command command_ablate = {"ablate", "DATA ROW... --out DIR",
                                "compare rows, each CFG[+kmeans][+prune] or RESULTS.json, over several seeds", run};
