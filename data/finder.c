#include "data/finder.h"

#include "base/files.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/readers/paths.h"

#include <stdlib.h>
#include <string.h>

static char *lower_key(const char *path) {
    bool has_extension = image_is_named(path) || text_ends_with(path, ".xml") || text_ends_with(path, ".txt");
    char *dotted = text_format("%s%s", path, has_extension ? "" : "."), *key = path_key(dotted);
    char *lower = text_fold(key);
    free(dotted);
    free(key);
    return lower;
}

static const char *next_part(const char *path) {
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

SampleFinder sample_finder_create(const Dataset *dataset) {
    SampleFinder finder = {0};
    for (int i = 0; i < dataset->sample_count; i++) {
        const char *name = dataset->samples[i].name;
        char *path = path_join(dataset->base ? dataset->base : "", name), *whole = lower_key(path);
        char *key = lower_key(name);
        table_add(&finder.exact, name, i);
        table_add(&finder.names, key, i);
        for (const char *rest = whole; rest; rest = next_part(rest))
            if (table_add(&finder.endings, rest, i) != i)
                table_add(&finder.shared, rest, i);
        free(path);
        free(whole);
        free(key);
    }
    return finder;
}

void sample_finder_free(SampleFinder *finder) {
    table_free(&finder->exact);
    table_free(&finder->names);
    table_free(&finder->endings);
    table_free(&finder->shared);
}

// A path from elsewhere may be cut down only as far as a whole name: winter/1.jpg is not spring/1.jpg.
static bool ends_with_name(const SampleFinder *finder, const char *key) {
    for (const char *rest = key; rest; rest = next_part(rest))
        if (table_find(&finder->names, rest) >= 0)
            return true;
    return false;
}

int sample_find(const SampleFinder *finder, const char *named, int *parts) {
    char *copy = text_copy(named), *path = path_tidy(copy), *key = lower_key(path);
    const char *rest = key;
    while (rest && table_find(&finder->endings, rest) < 0)
        rest = next_part(rest);
    int found = table_find(&finder->exact, path);
    if (found < 0 && rest && (rest == key || ends_with_name(finder, rest)))
        found = table_find(&finder->shared, rest) < 0 ? table_find(&finder->endings, rest) : FOUND_SEVERAL;
    for (*parts = 0; rest; rest = next_part(rest))
        ++*parts;
    free(copy);
    free(key);
    return found;
}
