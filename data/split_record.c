// Splits that training makes, and the records by which a model finds them again.
#include "data/split.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/copies.h"
#include "data/deal.h"
#include "data/readers/paths.h"
#include "data/table.h"

#include <glib.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

enum { VALIDATION_ONE_IN = 5, PROBES = 16 };

static bool is_complete(const Dataset *dataset) {
    return dataset_has_split(dataset, SPLIT_TRAIN) && dataset_has_split(dataset, SPLIT_VALIDATION);
}

// JSON holds only UTF-8, so any other name is recorded with its high bytes spelt out. The caller frees the result.
static char *recorded_name(const char *name) {
    if (g_utf8_validate(name, -1, NULL))
        return text_copy(name);
    size_t size = 3 * strlen(name) + 1;
    char *spelt = allocate(size, 1);
    for (size_t used = 0; *name; name++)
        used += (size_t)snprintf(spelt + used, size - used, *name & 0x80 ? "%%%02X" : "%c", (unsigned char)*name);
    return spelt;
}

// Two sets may both number their images from 1, so the record also describes a few. Either half of a description
// will do: photos get compressed again, and labels get corrected.
static json_t *describe_probe(const Sample *sample) {
    json_int_t corners = 0;
    for (int i = 0; i < sample->label_count; i++)
        corners += lroundf(sample->labels[i].box.left) + 7919 * lroundf(sample->labels[i].box.bottom);
    return json_pack("[II]", (json_int_t)(sample->path ? file_size(sample->path) : 0), corners);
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

static char *write_record(const Dataset *dataset, json_t *seed) {
    json_t *lists[] = {json_array(), json_array()}, *probes = json_object();
    for (int i = 0; i < dataset->sample_count; i++)
        if (dataset->samples[i].split <= SPLIT_VALIDATION) {
            char *name = recorded_name(dataset->samples[i].name);
            json_array_append_new(lists[dataset->samples[i].split], json_string(name));
            if (i % DIVIDE_UP(dataset->sample_count, PROBES) == 0)
                json_object_set_new(probes, name, describe_probe(&dataset->samples[i]));
            free(name);
        }
    json_t *record = json_pack("{so*sososo}", "seed", seed, split_name(SPLIT_TRAIN), lists[0],
                               split_name(SPLIT_VALIDATION), lists[1], "probes", probes);
    char *text = json_dumps(record, JSON_INDENT(1));
    json_decref(record);
    return text;
}

char *split_record(const Dataset *dataset) {
    return write_record(dataset, NULL);
}

bool split_was_dealt(const char *record) {
    json_t *parsed = record ? json_loads(record, 0, NULL) : NULL;
    bool dealt = json_object_get(parsed, "seed") != NULL;
    json_decref(parsed);
    return dealt;
}

bool split_complete(Dataset *dataset, uint64_t seed, char **record, Error *error) {
    *record = NULL;
    if (is_complete(dataset))
        return true;
    bool validated = dataset_has_split(dataset, SPLIT_VALIDATION) && dataset_has_split(dataset, SPLIT_NONE);
    Subset pool = subset_to_learn_from(dataset);
    Deal deal = {.shares = {VALIDATION_ONE_IN - 1, 1}, .grouping.by_name = true, .seed = seed};
    Dealt dealt = {0};
    for (int i = 0; validated && i < pool.count; i++)
        dataset->samples[pool.indices[i]].split = SPLIT_TRAIN;
    if (validated)
        copies_follow_originals(dataset, &pool);
    bool ok = validated || deal_out(dataset, &pool, &deal, &dealt, error);
    if (ok && dealt.groups < dealt.originals)
        log_note("%s: its %d images are split in %d groups, to keep tiles, frames and copies together", dataset->root,
                 dealt.originals, dealt.groups);
    if (ok)
        *record = write_record(dataset, json_integer((json_int_t)seed));
    free(pool.indices);
    return ok;
}

// Returns how many images the record lists, or -1 if `with_folders` is false and it has namesakes.
static int index_record(const json_t *record, bool with_folders, Table *splits) {
    int count = 0;
    for (Split split = SPLIT_TRAIN; split <= SPLIT_VALIDATION; split++) {
        const json_t *list = json_object_get(record, split_name(split));
        for (size_t i = 0; i < json_array_size(list); i++, count++) {
            const char *name = json_string_value(json_array_get(list, i));
            if (name && !with_folders && table_find(splits, path_name(name)) >= 0)
                return -1;
            if (name)
                table_add(splits, with_folders ? name : path_name(name), (int)split);
        }
    }
    return count;
}

static bool has_namesakes(const Dataset *dataset) {
    Table names = {0};
    bool found = false;
    for (int i = 0; !found && i < dataset->sample_count; i++)
        found = table_add(&names, path_name(dataset->samples[i].name), i) != i;
    table_free(&names);
    return found;
}

// Names start from the innermost folder that holds all the data, so a parent or a sub-folder of it changes their start.
// Where both are NULL, folders do not count.
typedef struct {
    char *present, *recorded;
} Starts;

static Starts starts_between(const char *present, const char *recorded) {
    int ours = (int)strlen(present), theirs = (int)strlen(recorded);
    for (; ours && theirs && present[ours - 1] == recorded[theirs - 1]; theirs--)
        ours--;
    return (Starts){text_format("%.*s", ours, present), text_format("%.*s", theirs, recorded)};
}

// From the first sample that is a probe in every way but its folder. Both are NULL if there is none.
static Starts find_starts(const Dataset *dataset, json_t *probes) {
    Starts starts = {0};
    for (int i = 0; !starts.present && i < dataset->sample_count; i++) {
        char *name = recorded_name(dataset->samples[i].name);
        const char *key;
        json_t *recorded;
        json_object_foreach(probes, key, recorded) {
            if (starts.present || strcmp(path_name(key), path_name(name)) != 0)
                continue;
            json_t *probe = describe_probe(&dataset->samples[i]);
            if (json_equal(probe, recorded))
                starts = starts_between(name, key);
            json_decref(probe);
        }
        free(name);
    }
    return starts;
}

// Empty if the sample lies outside the recorded folder. The caller frees it.
static char *name_in_record(const Sample *sample, Starts starts) {
    char *name = recorded_name(sample->name);
    char *result = !starts.present ? text_copy(path_name(name))
                   : text_starts_with(name, starts.present)
                       ? text_format("%s%s", starts.recorded, name + strlen(starts.present))
                       : text_copy("");
    free(name);
    return result;
}

static const json_t *find_probe(const json_t *record, const char *name, bool with_folders) {
    const char *key;
    json_t *probe;
    json_object_foreach(json_object_get(record, "probes"), key, probe) {
        if (strcmp(with_folders ? key : path_name(key), name) == 0)
            return probe;
    }
    return NULL;
}

static bool restore_from(Dataset *dataset, const json_t *record, Starts starts, bool *any_trained) {
    Table splits = {0};
    int recorded = index_record(record, starts.present, &splits), agreement = 0, matched[2] = {0},
        *found = NEW(int, dataset->sample_count);
    for (int i = 0; i < dataset->sample_count; i++) {
        char *name = name_in_record(&dataset->samples[i], starts);
        found[i] = dataset->samples[i].split == SPLIT_TEST ? -1 : table_find(&splits, name);
        if (found[i] >= 0)
            matched[found[i]]++;
        agreement += compare_probe(find_probe(record, name, starts.present), &dataset->samples[i]);
        free(name);
    }
    *any_trained = matched[SPLIT_TRAIN] > 0;
    // Sets are weeded and added to. Images that are new to the record go to training, so scores stay comparable.
    bool same = recorded > 0 && matched[SPLIT_TRAIN] && matched[SPLIT_VALIDATION] &&
                (agreement > 0 || (agreement == 0 && 10L * (matched[0] + matched[1]) >= 9L * recorded));
    Subset pool = subset_to_learn_from(dataset);
    for (int i = 0; same && i < pool.count; i++)
        dataset->samples[pool.indices[i]].split = SPLIT_TRAIN;
    for (int i = 0; same && i < dataset->sample_count; i++)
        if (found[i] >= 0)
            dataset->samples[i].split = (Split)found[i];
    if (same)
        copies_follow_originals(dataset, &pool);
    free(pool.indices);
    free(found);
    table_free(&splits);
    return same;
}

bool split_restore(Dataset *dataset, const char *record) {
    if (!record || is_complete(dataset))
        return false;
    json_t *parsed = json_loads(record, 0, NULL);
    Starts starts = find_starts(dataset, json_object_get(parsed, "probes"));
    // Photos get sorted into folders after a run, as for tags. Where file names tell them apart, folders need not.
    bool any_trained,
        same = starts.present && !has_namesakes(dataset) && restore_from(dataset, parsed, (Starts){0}, &any_trained);
    same = same || restore_from(dataset, parsed, (Starts){"", ""}, &any_trained);
    same = same || (starts.present && restore_from(dataset, parsed, starts, &any_trained));
    if (!same && starts.present && any_trained)
        log_warning("%s: holds images of the model's own run, but too few to restore its split; scores may be too high",
                    dataset->root);
    free(starts.present);
    free(starts.recorded);
    json_decref(parsed);
    return same;
}

// What is left of a name when its image moves to another split's folder. The caller frees it.
static char *movable_name(const char *name, bool with_folders) {
    char *recorded = recorded_name(name), *folders = with_folders ? path_own_folders(recorded) : text_copy("");
    char *key = path_join(folders, path_name(recorded));
    free(folders);
    free(recorded);
    return key;
}

static void add_movable(Table *table, const char *name, bool with_folders) {
    char *key = movable_name(name, with_folders);
    table_add(table, key, 0);
    free(key);
}

static bool is_held_out(const Sample *sample) {
    return sample->split == SPLIT_VALIDATION || sample->split == SPLIT_TEST;
}

// Fills `found` with the held-out samples that the record lists for training; none unless the record is of this data.
static int find_trained(const Dataset *dataset, json_t *record, bool with_folders, int *found) {
    Table trained = {0}, training = {0};
    json_t *probes = json_object(), *value;
    const char *name;
    size_t index;
    json_array_foreach(json_object_get(record, split_name(SPLIT_TRAIN)), index, value) {
        if (json_is_string(value))
            add_movable(&trained, json_string_value(value), with_folders);
    }
    json_object_foreach(json_object_get(record, "probes"), name, value) {
        char *key = movable_name(name, with_folders);
        json_object_set(probes, key, value);
        free(key);
    }
    for (int i = 0; i < dataset->sample_count; i++)
        if (dataset->samples[i].split == SPLIT_TRAIN)
            add_movable(&training, dataset->samples[i].name, with_folders);
    int count = 0, agreement = 0;
    for (int i = 0; i < dataset->sample_count; i++) {
        const Sample *sample = &dataset->samples[i];
        char *key = movable_name(sample->name, with_folders);
        // Each split may number its images from 1, and then the record means the training image of that name.
        if (!is_held_out(sample) || table_find(&training, key) < 0) {
            agreement += compare_probe(json_object_get(probes, key), sample);
            if (is_held_out(sample) && table_find(&trained, key) >= 0)
                found[count++] = i;
        }
        free(key);
    }
    json_decref(probes);
    table_free(&trained);
    table_free(&training);
    return agreement > 0 ? count : 0;
}

void split_leave_out_trained(Dataset *dataset, const char *record, char **merged) {
    if (!record)
        return;
    json_t *parsed = json_loads(record, 0, NULL);
    int *found = NEW(int, dataset->sample_count), count = find_trained(dataset, parsed, true, found), tested = 0;
    if (!count)
        count = find_trained(dataset, parsed, false, found);
    for (int i = 0; i < count; i++) {
        tested += dataset->samples[found[i]].split == SPLIT_TEST;
        dataset->samples[found[i]].split = SPLIT_TRAIN;
    }
    if (count && merged)
        *merged = write_record(dataset, json_incref(json_object_get(parsed, "seed")));
    for (int i = 0; i < count; i++)
        dataset->samples[found[i]].split = SPLIT_NONE;
    if (count)
        log_warning("%s: the model was trained on %d of its validation and %d of its test images, under an earlier "
                    "split, so they are left out",
                    dataset->root, count - tested, tested);
    free(found);
    json_decref(parsed);
}
