#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/data_options.h"
#include "data/deal.h"
#include "data/writer.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { MOST_ROWS = 24 }; // of one tag, in the table

typedef struct {
    const char *folder, *group, *sheet;
    OptionList by;
    bool json;
    Deal deal;
    Dataset *dataset;
    Tags even, together;
    Dealt dealt;
} Splitting;

static bool parse_ratio(const char *ratio, double *shares) {
    char *copy = text_copy(ratio), *rest = copy;
    int count = 0;
    bool ok = true;
    for (char *part; ok && (part = strsep(&rest, ":/")); count++)
        ok = count < SPLIT_NONE && text_to_number(text_trim(part), &shares[count]) &&
             (shares[count] == 0 || (shares[count] >= 1e-6 && shares[count] <= 1e9));
    free(copy);
    return ok && shares[SPLIT_TRAIN] > 0 && shares[SPLIT_VALIDATION] + shares[SPLIT_TEST] > 0;
}

static bool parse(Splitting *job, Parser *parser, Error *error) {
    const char *ratio = "4:1:1";
    int seed = 0;
    option_text(parser, "out", "DIR", &job->folder, "a new or empty folder for the split data set");
    option_text(parser, "ratio", "A:B:C", &ratio, "training to validation to test, or only A:B (default: 4:1:1)");
    option_list(parser, "by", "TAG", &job->by, "be even over it; may be repeated (default: season, light, folder)");
    option_text(parser, "group", "TAG|none", &job->group, "keep images with one value together (default: by name)");
    option_text(parser, "tags", "FILE", &job->sheet, "a CSV file of tags (default: those in the data set)");
    option_integer(parser, "seed", &seed, 0, INT_MAX, "another seed gives another split (default: 0)");
    option_flag(parser, "json", &job->json, "print the counts as JSON");
    if (!options_parse(parser, 1, 1, error))
        return false;
    job->deal.seed = (uint64_t)seed;
    if (!job->folder)
        return FAIL_USAGE(parser, error, "split needs --out DIR");
    return parse_ratio(ratio, job->deal.shares) ||
           FAIL_USAGE(parser, error, "--ratio takes two or three shares, as in 4:1 or 7:1:2, not '%s'", ratio);
}

static bool read_tags(Splitting *job, Error *error) {
    job->deal.even = &job->even;
    job->deal.grouping.by_name = !job->group || strcmp(job->group, "none") != 0;
    if (job->group && job->deal.grouping.by_name) {
        if (!tags_read(job->dataset, job->sheet, &job->group, 1, &job->together, error))
            return false;
        if (job->together.count != 1 || !job->together.items[0].of_sample)
            return FAIL(error, "--group takes one tag of whole images, not '%s'", job->group);
        job->deal.grouping.tag = job->together.items;
    }
    return job->by.count ? tags_read(job->dataset, job->sheet, job->by.items, job->by.count, &job->even, error)
                         : tags_read_usual(job->dataset, job->sheet, &job->even, error);
}

// Counts the images in each split: all of them, or those with one value of a tag.
static void count_images(const Dataset *dataset, const Tag *tag, int (*counts)[SPLIT_NONE]) {
    for (int i = 0; i < dataset->sample_count; i++)
        if (dataset->samples[i].split != SPLIT_NONE)
            counts[tag ? tag->of_sample[i] + 1 : 0][dataset->samples[i].split]++;
}

static bool deal(Splitting *job, Error *error) {
    Subset all = subset_of_all(job->dataset);
    if (dataset_has_split(job->dataset, SPLIT_TRAIN))
        log_note("%s has splits of its own; all of its images are dealt out again.", job->dataset->root);
    bool ok = deal_out(job->dataset, &all, &job->deal, &job->dealt, error);
    free(all.indices);
    const int *counts = job->dealt.images;
    const double *shares = job->deal.shares;
    for (Split split = SPLIT_TRAIN; ok && split < SPLIT_NONE; split++) {
        double wanted = job->dealt.originals * shares[split] / (shares[0] + shares[1] + shares[2]);
        if (fabs(counts[split] - wanted) > 1 + wanted / 4)
            log_warning("%s has %d images, not %.0f, since groups stay whole; --group chooses other groups",
                        split_name(split), counts[split], wanted);
    }
    return ok;
}

static json_t *describe_counts(json_t *object, const int *counts) {
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
        json_object_set_new(object, split_name(split), json_integer(counts[split]));
    return object;
}

// Prints a row for each value or, if `subsets` is set, adds it there.
static void report_tag(const Dataset *dataset, const Tag *tag, json_t *subsets) {
    int(*counts)[SPLIT_NONE] = allocate((size_t)tag->value_count + 1, sizeof *counts);
    count_images(dataset, tag, counts);
    for (int value = UNTAGGED; value < tag->value_count; value++) {
        const int *row = counts[value + 1];
        const char *name = tag_value_name(tag, value);
        if (!(row[0] + row[1] + row[2]))
            continue;
        if (subsets)
            json_array_append_new(
                subsets,
                describe_counts(json_pack("{so so}", "tag", json_text(tag->name), "value", json_text(name)), row));
        else if (value < MOST_ROWS)
            printf("%7d %7d %7d  %s: %s\n", row[0], row[1], row[2], tag->name, name);
        else if (value == MOST_ROWS)
            printf("%23s  and %d more, which --json lists\n", "", tag->value_count - MOST_ROWS);
    }
    free(counts);
}

static void report(const Splitting *job) {
    int counts[SPLIT_NONE] = {0};
    count_images(job->dataset, NULL, &counts);
    json_t *subsets = job->json ? json_array() : NULL;
    if (!job->json)
        printf("%7s %7s %7s\n%7d %7d %7d  all\n", "train", "val", "test", counts[0], counts[1], counts[2]);
    for (int i = 0; i < job->even.count; i++)
        if (job->even.items[i].of_sample)
            report_tag(job->dataset, &job->even.items[i], subsets);
    if (job->json)
        print_json(describe_counts(
            json_pack("{so si so}", "folder", json_text(job->folder), "groups", job->dealt.groups, "subsets", subsets),
            counts));
    else
        printf("%s: %d images, dealt out in %d groups\n", job->folder, counts[0] + counts[1] + counts[2],
               job->dealt.groups);
}

static bool run(Parser *parser, Error *error) {
    Splitting job = {0};
    if (!parse(&job, parser, error))
        return false;
    job.dataset = data_open(parser->arguments[0], true, error);
    Writer *writer = job.dataset && read_tags(&job, error) && deal(&job, error)
                         ? writer_open(job.folder, job.dataset, job.sheet, error)
                         : NULL;
    bool ok = writer && writer_copy_all(writer, error) && writer_finish(writer, error);
    if (ok)
        report(&job);
    writer_free(writer);
    tags_free(&job.even);
    tags_free(&job.together);
    dataset_free(job.dataset);
    return ok;
}

const Command command_split = {"split", "DATA --out DIR", "copy a data set into training, validation and test splits",
                               run};
