#include "data/copies.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/table.h"

#include <glib.h>
#include <string.h>

// With the mark that label_folder_name gives a namesake.
static const char ENDING[] = "_(?:" COPY_KINDS ")\\d+(?:-\\d+[b-z])?\\.[^./]+$";

static void index_stems(const Dataset *dataset, Table *stems) {
    for (int i = 0; i < dataset->sample_count; i++) {
        const char *name = dataset->samples[i].name;
        char *stem = path_stem(name), *key = text_format("%.*s%s", (int)(path_name(name) - name), name, stem);
        table_add(stems, key, i);
        free(stem);
        free(key);
    }
}

int *copies_find_originals(const Dataset *dataset) {
    GRegex *ending = g_regex_new(ENDING, G_REGEX_RAW, 0, NULL);
    Table stems = {0};
    index_stems(dataset, &stems);
    int *originals = NEW(int, dataset->sample_count);
    for (int i = 0; i < dataset->sample_count; i++) {
        const char *name = dataset->samples[i].name;
        char *stem = g_regex_replace_literal(ending, name, -1, 0, "", 0, NULL);
        int source = stem && strcmp(stem, name) != 0 ? table_find(&stems, stem) : -1;
        originals[i] = source < 0 ? i : source;
        g_free(stem);
    }
    for (int i = 0; i < dataset->sample_count; i++) // a set may have been enlarged twice
        while (originals[originals[i]] != originals[i])
            originals[i] = originals[originals[i]];
    table_free(&stems);
    g_regex_unref(ending);
    return originals;
}

void copies_follow_originals(Dataset *dataset, const Subset *pool) {
    int *originals = copies_find_originals(dataset);
    for (int i = 0; i < pool->count; i++) {
        int index = pool->indices[i];
        if (originals[index] != index)
            dataset->samples[index].split =
                dataset->samples[originals[index]].split == SPLIT_TRAIN ? SPLIT_TRAIN : SPLIT_NONE;
    }
    free(originals);
}
