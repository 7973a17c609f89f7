#include "base/log.h"
#include "cli/command.h"
#include "cli/data_options.h"
#include "jobs/expand.h"

#include <limits.h>

// Copies of validation images would be of no use.
static bool split_first(Dataset *dataset, uint64_t seed, Error *error) {
    char *record;
    bool unsplit = !dataset_has_split(dataset, SPLIT_VALIDATION), ok = split_complete(dataset, seed, &record, error);
    if (ok && unsplit)
        log_note("%s has no validation split, so %d images are set aside first. 'espalier split' gives more choice.",
                 dataset->root, split_count(dataset, SPLIT_VALIDATION));
    free(record);
    return ok;
}

static void print_result(const Dataset *dataset, const char *folder, int count, const int *made, bool json) {
    int originals = split_count(dataset, SPLIT_TRAIN), validation = split_count(dataset, SPLIT_VALIDATION);
    int test = split_count(dataset, SPLIT_TEST);
    if (json)
        print_json(json_pack("{so si si si si si si si}", "folder", json_text(folder), "train", count, "val",
                             validation, "test", test, "original", originals, "geometric", made[CHANGE_GEOMETRIC],
                             "colour", made[CHANGE_COLOUR], "mixed", made[CHANGE_MIXED]));
    else
        printf("%s: %d training images (%d original, %d geometric, %d colour, %d mixed); %d validation and %d test "
               "images are unchanged\n",
               folder, count, originals, made[CHANGE_GEOMETRIC], made[CHANGE_COLOUR], made[CHANGE_MIXED], validation,
               test);
}

static bool run(Parser *parser, Error *error) {
    Expansion expansion = {0};
    const char *folder = NULL;
    double degrees = 5, scale = 0.25, flip = 0.5;
    int seed = 0, made[CHANGE_KINDS] = {0};
    bool json = false;
    option_text(parser, "out", "DIR", &folder, "a new or empty folder for the enlarged data set");
    option_integer(parser, "count", &expansion.count, 2, 4000000, "training images afterwards, with the originals");
    option_number(parser, "degrees", &degrees, 0, 180, "the greatest turn, either way (default: 5)");
    option_number(parser, "scale", &scale, 0, 0.9, "scale by 1 plus or minus this (default: 0.25)");
    option_number(parser, "flip", &flip, 0, 1, "the chance of mirroring left and right (default: 0.5)");
    option_text(parser, "tags", "FILE", &expansion.sheet, "a CSV file of tags (default: those in the data set)");
    option_integer(parser, "seed", &seed, 0, INT_MAX, "another seed gives other images (default: 0)");
    option_integer(parser, "threads", &expansion.threads, 1, 1024, "images made at once (default: one a core)");
    option_flag(parser, "json", &json, "print the counts as JSON");
    if (!options_parse(parser, 1, 1, error))
        return false;
    if (!folder || !expansion.count)
        return FAIL_USAGE(parser, error, "augment needs --out DIR and --count N");
    expansion.seed = (uint64_t)seed;
    expansion.augmentation = (Augmentation){.flip_horizontal = (float)flip,
                                            .scale = (float)scale,
                                            .translate = 0.1F,
                                            .degrees = (float)degrees,
                                            .hue = 0.015F,
                                            .saturation = 0.5F,
                                            .value = 0.4F};
    Dataset *dataset = data_open(parser->arguments[0], true, error);
    bool ok = dataset && split_first(dataset, expansion.seed, error) &&
              expand_dataset(dataset, folder, &expansion, made, error);
    if (ok)
        print_result(dataset, folder, expansion.count, made, json);
    dataset_free(dataset);
    return ok;
}

const Command command_augment = {"augment", "DATA --out DIR --count N", "write altered copies of the training images",
                                 run};
