#include "data/split.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "data/table.h"

#include <jansson.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { VALIDATION_ONE_IN = 5, PROBES = 16, SPLIT_STREAM = 0x5917 };

static Subset select_samples(const Dataset *dataset, Split split, bool all) {
    Subset subset = {dataset, NEW(int, dataset->sample_count), 0};
    for (int i = 0; i < dataset->sample_count; i++)
        if (all || dataset->samples[i].split == split)
            subset.indices[subset.count++] = i;
    return subset;
}

Subset subset_of_split(const Dataset *dataset, Split split) {
    return select_samples(dataset, split, false);
}

Subset subset_of_all(const Dataset *dataset) {
    return select_samples(dataset, SPLIT_NONE, true);
}

Subset subset_of_split_or_all(const Dataset *dataset, Split split) {
    return dataset_has_split(dataset, split) ? subset_of_split(dataset, split) : subset_of_all(dataset);
}

const char *split_name(Split split) {
    static const char *const names[] = {"train", "val", "test", "none"};
    return names[split];
}

bool dataset_has_split(const Dataset *dataset, Split split) {
    for (int i = 0; i < dataset->sample_count; i++)
        if (dataset->samples[i].split == split)
            return true;
    return false;
}

static bool is_complete(const Dataset *dataset) {
    return dataset_has_split(dataset, SPLIT_TRAIN) && dataset_has_split(dataset, SPLIT_VALIDATION);
}

// The samples that may be dealt out. A test split is never touched.
static Subset pool_of(const Dataset *dataset) {
    if (dataset_has_split(dataset, SPLIT_TRAIN))
        return subset_of_split(dataset, SPLIT_TRAIN);
    return subset_of_split(dataset, dataset_has_split(dataset, SPLIT_NONE) ? SPLIT_NONE : SPLIT_VALIDATION);
}

// Orders the pool by each sample's rarest class, backgrounds last, and otherwise as it was. Every fifth of that order
// then has its share of each class.
static void order_by_rarest_class(Subset *pool) {
    const Dataset *dataset = pool->dataset;
    int classes = dataset->class_count, *boxes = NEW(int, classes), *starts = NEW(int, classes + 2);
    int *groups = NEW(int, pool->count), *ordered = NEW(int, pool->count);
    for (int i = 0; i < pool->count; i++)
        for (int j = 0; j < dataset->samples[pool->indices[i]].label_count; j++)
            boxes[dataset->samples[pool->indices[i]].labels[j].class_index]++;
    for (int i = 0; i < pool->count; i++) {
        const Sample *sample = &dataset->samples[pool->indices[i]];
        groups[i] = classes;
        for (int j = 0; j < sample->label_count; j++)
            if (j == 0 || boxes[sample->labels[j].class_index] < boxes[groups[i]])
                groups[i] = sample->labels[j].class_index;
        starts[groups[i] + 1]++;
    }
    for (int group = 0; group < classes; group++)
        starts[group + 1] += starts[group];
    for (int i = 0; i < pool->count; i++)
        ordered[starts[groups[i]]++] = pool->indices[i];
    free(pool->indices);
    pool->indices = ordered;
    free(boxes);
    free(starts);
    free(groups);
}

// JSON holds only UTF-8, so any other name is recorded with its high bytes spelt out. The caller frees the result.
static char *recorded_name(const char *name) {
    json_t *string = json_string(name);
    if (string) {
        json_decref(string);
        return text_copy(name);
    }
    size_t size = 3 * strlen(name) + 1;
    char *spelt = allocate(size, 1);
    for (size_t used = 0; *name; name++)
        used += (size_t)snprintf(spelt + used, size - used, *name & 0x80 ? "%%%02X" : "%c", (unsigned char)*name);
    return spelt;
}

// Two sets may both number their images from 1, so the record also describes a few. Either half of a description
// will do: photos get compressed again, and labels get corrected.
static json_t *describe_probe(const Sample *sample) {
    struct stat status;
    json_int_t corners = 0;
    for (int i = 0; i < sample->label_count; i++)
        corners += lroundf(sample->labels[i].box.left) + 7919 * lroundf(sample->labels[i].box.bottom);
    return json_pack("[II]", (json_int_t)(sample->path && stat(sample->path, &status) == 0 ? status.st_size : 0),
                     corners);
}

// 1 if the sample is as recorded, -1 if it is not, and 0 if it is no probe.
static int compare_probe(const json_t *recorded, const Sample *sample) {
    if (!recorded)
        return 0;
    json_t *probe = describe_probe(sample);
    bool same = json_equal(json_array_get(probe, 0), json_array_get(recorded, 0)) ||
                json_equal(json_array_get(probe, 1), json_array_get(recorded, 1));
    json_decref(probe);
    return same ? 1 : -1;
}

static char *write_record(const Dataset *dataset, uint64_t seed) {
    json_t *lists[] = {json_array(), json_array()}, *probes = json_object();
    for (int i = 0; i < dataset->sample_count; i++)
        if (dataset->samples[i].split <= SPLIT_VALIDATION) {
            char *name = recorded_name(dataset->samples[i].name);
            json_array_append_new(lists[dataset->samples[i].split], json_string(name));
            if (i % DIVIDE_UP(dataset->sample_count, PROBES) == 0)
                json_object_set_new(probes, name, describe_probe(&dataset->samples[i]));
            free(name);
        }
    json_t *record = json_pack("{sIsososo}", "seed", (json_int_t)seed, split_name(SPLIT_TRAIN), lists[0],
                               split_name(SPLIT_VALIDATION), lists[1], "probes", probes);
    char *text = json_dumps(record, JSON_INDENT(1));
    json_decref(record);
    return text;
}

bool split_complete(Dataset *dataset, uint64_t seed, char **record, Error *error) {
    *record = NULL;
    if (is_complete(dataset))
        return true;
    bool validated = dataset_has_split(dataset, SPLIT_VALIDATION) && dataset_has_split(dataset, SPLIT_NONE);
    Subset pool = pool_of(dataset);
    bool ok = validated || pool.count >= 2 ||
              FAIL(error, "%s: has %d to share between training and validation; at least 2 images are needed",
                   dataset->root, pool.count);
    if (ok) {
        Random random = random_stream(seed, SPLIT_STREAM);
        random_shuffle(&random, pool.indices, pool.count);
        order_by_rarest_class(&pool);
        int chosen = LESSER(VALIDATION_ONE_IN / 2, pool.count - 1);
        for (int i = 0; i < pool.count; i++)
            dataset->samples[pool.indices[i]].split =
                !validated && i % VALIDATION_ONE_IN == chosen ? SPLIT_VALIDATION : SPLIT_TRAIN;
        *record = write_record(dataset, seed);
    }
    free(pool.indices);
    return ok;
}

static int index_record(const json_t *record, Table *splits) {
    int count = 0;
    for (Split split = SPLIT_TRAIN; split <= SPLIT_VALIDATION; split++) {
        const json_t *list = json_object_get(record, split_name(split));
        for (size_t i = 0; i < json_array_size(list); i++, count++)
            if (json_is_string(json_array_get(list, i)))
                table_add(splits, json_string_value(json_array_get(list, i)), (int)split);
    }
    return count;
}

bool split_restore(Dataset *dataset, const char *record) {
    if (!record || is_complete(dataset))
        return false;
    Table splits = {0};
    json_t *parsed = json_loads(record, 0, NULL);
    int recorded = index_record(parsed, &splits), agreement = 0, matched[2] = {0},
        *found = NEW(int, dataset->sample_count);
    for (int i = 0; i < dataset->sample_count; i++) {
        char *name = recorded_name(dataset->samples[i].name);
        found[i] = dataset->samples[i].split == SPLIT_TEST ? -1 : table_find(&splits, name);
        if (found[i] >= 0)
            matched[found[i]]++;
        agreement += compare_probe(json_object_get(json_object_get(parsed, "probes"), name), &dataset->samples[i]);
        free(name);
    }
    // Sets are weeded and added to. Images that are new to the record go to training, so scores stay comparable.
    bool same = agreement >= 0 && matched[SPLIT_TRAIN] && matched[SPLIT_VALIDATION] &&
                10L * (matched[0] + matched[1]) >= 9L * recorded;
    Subset pool = pool_of(dataset);
    for (int i = 0; same && i < pool.count; i++)
        dataset->samples[pool.indices[i]].split = SPLIT_TRAIN;
    for (int i = 0; same && i < dataset->sample_count; i++)
        if (found[i] >= 0)
            dataset->samples[i].split = (Split)found[i];
    free(pool.indices);
    free(found);
    json_decref(parsed);
    table_free(&splits);
    return same;
}
