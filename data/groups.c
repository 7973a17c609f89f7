#include "data/groups.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/copies.h"
#include "data/readers/paths.h"
#include "data/table.h"

#include <glib.h>
#include <string.h>
#include <zlib.h>

enum { RUNS = 20 };

// A word that says that the image was taken from what the name has before it.
static const char DERIVED[] = "^(.*?)[-_. (]*(?<![a-z])(?:(?:tile|frame|crop|patch|slice|aug|" COPY_KINDS
                              "|mp4|avi|mov)[-_. #]*\\d|copy(?![a-z])|(?:jpe?g|png)[-_.]rf[-_.])";

// A source's number, or its date and time, and then only numbers: IMG_0001_3, but neither IMG_0001 nor 20210501_123456.
#define YEAR "(?<!\\d)(?:19|20)\\d\\d"
#define CLOCK "\\D+(?:\\d\\d[-_.:]\\d\\d[-_.:]\\d\\d|\\d{4,})"
#define MOMENT YEAR "(?:[-_.]?[01]\\d[-_.]?[0-3]\\d" CLOCK "|[-.]?[01]\\d[-.]?[0-3]\\d(?!\\d)(?:\\D+\\d+)?|\\D+\\d{5,})"
static const char NUMBERED[] = "^((?>.*" MOMENT "|\\D*\\d+).*?)(?:[-_. ]+\\(?(?:[xyrc]?\\d+)+\\)?)++$";

// Replaces the stem by the pattern's first group, if it matches. The pattern is compiled once, and kept.
static void cut_stem(char **stem, const char *pattern, GRegex **compiled) {
    if (g_once_init_enter(compiled))
        g_once_init_leave(compiled, g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL));
    GMatchInfo *match;
    int end = 0;
    bool found = g_regex_match(*compiled, *stem, 0, &match) && g_match_info_fetch_pos(match, 1, NULL, &end);
    g_match_info_free(match);
    if (found)
        (*stem)[end] = 0;
}

char *group_name(const char *sample_name) {
    static GRegex *derived, *numbered;
    char *folders = path_own_folders(sample_name), *stem = path_stem(sample_name);
    cut_stem(&stem, DERIVED, &derived);
    cut_stem(&stem, NUMBERED, &numbered);
    char *name = text_format("%s/%s", folders, stem);
    free(folders);
    free(stem);
    return name;
}

// For each place, the first with the same key, or itself if it has none. Releases the keys.
static int *first_with_key(char **keys, int count) {
    Table seen = {0};
    int *firsts = NEW(int, count);
    for (int i = 0; i < count; i++)
        firsts[i] = keys[i] ? table_add(&seen, keys[i], i) : i;
    table_free(&seen);
    names_free(&(Names){keys, count});
    return firsts;
}

// Keys for a file, from the cheapest to the surest. One that cannot be read has none; whatever uses it reports that.
static char *size_key(const char *path) {
    size_t size = file_size(path);
    return size ? text_format("%zx", size) : NULL;
}

static char *middle_key(const char *path) {
    unsigned char bytes[1024];
    size_t size = file_size(path), count = file_read_part(path, size / 2, bytes, sizeof bytes);
    return count ? text_format("%zx %lx", size, crc32_z(0, bytes, count)) : NULL;
}

static char *digest_key(const char *path) {
    Error ignored;
    size_t size;
    unsigned char *bytes = file_read(path, SIZE_MAX - 1, &size, &ignored);
    char *digest = bytes ? g_compute_checksum_for_data(G_CHECKSUM_SHA256, bytes, size) : NULL;
    free(bytes);
    return digest;
}

static char *identity_key(const char *path) {
    FileIdentity identity = file_identity(path);
    return identity.text[0] ? text_copy(identity.text) : NULL;
}

// As first_with_key, for the files that `wanted` marks, or for all if it is NULL.
static int *first_alike(const Subset *samples, const bool *wanted, char *(*key_of)(const char *path)) {
    char **keys = NEW(char *, samples->count);
#pragma omp parallel for schedule(dynamic, 16)
    for (int i = 0; i < samples->count; i++)
        keys[i] = !wanted || wanted[i] ? key_of(subset_sample(samples, i)->path) : NULL;
    return first_with_key(keys, samples->count);
}

// For each place, the first whose file is identical. In a large set most files share their size with another, so a
// file is only read whole if a piece of it matches too, and only once however many links lead to it.
static int *find_twins(const Subset *samples) {
    static char *(*const keys[])(const char *path) = {size_key, middle_key, digest_key};
    int *twins = first_alike(samples, NULL, identity_key), *firsts = NULL;
    bool *suspect = NEW(bool, samples->count);
    for (int i = 0; i < samples->count; i++)
        suspect[i] = twins[i] == i;
    for (int stage = 0; stage < COUNT_OF(keys); stage++) {
        free(firsts);
        firsts = first_alike(samples, suspect, keys[stage]);
        for (int i = 0; i < samples->count; i++)
            suspect[i] = suspect[firsts[i]] = firsts[i] != i;
    }
    for (int i = 0; i < samples->count; i++)
        twins[i] = firsts[twins[i]];
    free(firsts);
    free(suspect);
    return twins;
}

void twins_report(const Dataset *dataset, Problems *problems) {
    Subset all = subset_of_all(dataset);
    all.count = 0;
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
        for (int i = 0; i < dataset->sample_count; i++)
            if (dataset->samples[i].split == split)
                all.indices[all.count++] = i;
    int *firsts = find_twins(&all);
    for (int i = 0; i < all.count; i++) {
        const Sample *sample = subset_sample(&all, i), *first = subset_sample(&all, firsts[i]);
        if (sample->split != first->split)
            problem_add(problems, WARNING_TWINS, sample->path, 0, "is in %s, and is identical to %s in %s",
                        split_name(sample->split), first->path, split_name(first->split));
    }
    free(firsts);
    free(all.indices);
}

static bool is_too_coarse(const int *firsts, int count, int least) {
    int *sizes = NEW(int, count), groups = 0, largest = 0;
    for (int i = 0; i < count; i++) {
        groups += sizes[firsts[i]]++ == 0;
        largest = GREATER(largest, sizes[firsts[i]]);
    }
    free(sizes);
    return largest > 1 && (groups < least || largest > 0.9 * count);
}

typedef struct {
    const char *name;
    int place;
} Member;

static int compare_members(const void *first, const void *second) {
    return strverscmp(((const Member *)first)->name, ((const Member *)second)->name);
}

// One clip, or a camera that numbers like one. Only at the ends of runs can neighbouring frames then part.
static void cut_into_runs(const Subset *samples, int *firsts) {
    Member *members = NEW(Member, samples->count);
    for (int i = 0; i < samples->count; i++)
        members[i] = (Member){subset_sample(samples, i)->name, i};
    qsort(members, (size_t)samples->count, sizeof(Member), compare_members);
    char **runs = NEW(char *, samples->count);
    for (int i = 0; i < samples->count; i++)
        runs[members[i].place] = text_format("%ld", (long)i * RUNS / samples->count);
    int *cut = first_with_key(runs, samples->count);
    memcpy(firsts, cut, sizeof(int) * (size_t)samples->count);
    log_warning("%s: by their names, the images come from too few photos or clips to keep each on one side; runs of "
                "neighbouring names are kept together instead",
                samples->dataset->root);
    free(cut);
    free(members);
}

static int root_of(int *firsts, int place) {
    while (firsts[place] != place)
        place = firsts[place] = firsts[firsts[place]];
    return place;
}

int *groups_find(const Subset *samples, const Grouping *grouping, int least) {
    char **keys = NEW(char *, samples->count);
    for (int i = 0; i < samples->count; i++) {
        int value = grouping->tag ? grouping->tag->of_sample[samples->indices[i]] : UNTAGGED;
        if (value != UNTAGGED)
            keys[i] = text_format("%d", value);
        else if (grouping->by_name)
            keys[i] = group_name(subset_sample(samples, i)->name);
    }
    int *firsts = first_with_key(keys, samples->count), *twins = find_twins(samples);
    if (!grouping->tag && is_too_coarse(firsts, samples->count, least))
        cut_into_runs(samples, firsts);
    for (int i = 0; i < samples->count; i++) {
        int own = root_of(firsts, i), other = root_of(firsts, twins[i]);
        firsts[GREATER(own, other)] = LESSER(own, other);
    }
    for (int i = 0; i < samples->count; i++)
        firsts[i] = root_of(firsts, i);
    free(twins);
    return firsts;
}
