// Rows, as they are spelt on the command line.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "jobs/ablate/ablate.h"
#include "jobs/slim.h"
#include "nn/graph/cfg_names.h"

#include <string.h>

const char *const *row_outputs(const Row *row) {
    static const char *const trainer_outputs[] = {TRAINER_FILES(""), NULL};
    return row->prunes ? slim_outputs : trainer_outputs;
}

// The name ends at the first '=' that a file follows, since either may hold one too.
static const char *skip_name(const char *text) {
    if (file_exists(text))
        return text;
    const char *sign = strchr(text, '=');
    while (sign && !file_exists(sign + 1) && strchr(sign + 1, '='))
        sign = strchr(sign + 1, '=');
    return sign ? sign + 1 : text;
}

// Cuts the suffixes off `text`.
static bool read_suffixes(Row *row, char *text, const char *word, Error *error) {
    static const char *const known[] = {"kmeans", "prune"};
    bool *flags[] = {&row->clusters, &row->prunes};
    for (char *plus; !file_exists(skip_name(text)) && (plus = strrchr(text, '+')) && !strpbrk(plus, "./="); *plus = 0) {
        int index = 0;
        while (index < COUNT_OF(known) && strcasecmp(plus + 1, known[index]) != 0)
            index++;
        if (index == COUNT_OF(known))
            return FAIL(error, "%s: a row takes +kmeans and +prune; did you mean +%s?", word,
                        text_nearest(plus + 1, known, COUNT_OF(known)));
        *flags[index] = true;
    }
    return true;
}

static bool check_kind(const Row *row, const char *word, Error *error) {
    if (text_ends_with(row->path, ".pt") || text_ends_with(row->path, ".safetensors"))
        return FAIL(error,
                    "%s: is a model, and a row is a cfg or a results file; give it as --weights, or write its results "
                    "with 'espalier eval --save-detections'",
                    row->path);
    if (!file_exists(row->path)) {
        char *suggestion = row->key ? cfg_suggest(row->path, CFG_NETWORK) : NULL;
        error_set(error, "%s: no such file; a row is [NAME=]CFG[+kmeans][+prune] or [NAME=]RESULTS.json%s", row->path,
                  suggestion ? suggestion : "");
        free(suggestion);
        return false;
    }
    return row->key || (!row->clusters && !row->prunes) ||
           FAIL(error, "%s: results are scored as given; +kmeans and +prune are for a cfg", word);
}

static bool check_distinct(const Study *study, const Row *row, Error *error) {
    for (const Row *other = study->rows; other != row; other++) {
        if (row->key && other->key && strcasecmp(row->key, other->key) == 0)
            return FAIL(error, "%s and %s would share the folder %s; leave one out, or rename its cfg", other->path,
                        row->path, row->key);
        if (strcmp(row->name, other->name) == 0)
            return FAIL(error, "two rows are called '%s'; name one of them, as in NAME=%s", row->name, row->path);
    }
    return true;
}

static void add_replicates(const Study *study, Row *row) {
    row->replicate_count = row->key ? study->seed_count : 1;
    row->replicates = NEW(Replicate, row->replicate_count);
    for (int i = 0; row->key && i < row->replicate_count; i++) {
        char *name = text_format("%s/seed%d", row->key, study->request.recipe.seed + i);
        row->replicates[i].folder = path_join(study->request.folder, name);
        row->replicates[i].model = text_format("%s.safetensors", row->replicates[i].folder);
        free(name);
    }
}

bool study_add_row(Study *study, const char *word, Error *error) {
    APPEND(study->rows, study->row_count, (Row){.name = text_copy(word)});
    Row *row = &study->rows[study->row_count - 1];
    if (!read_suffixes(row, row->name, word, error))
        return false;
    size_t named = (size_t)(skip_name(row->name) - row->name);
    char *found = cfg_locate(".", row->name + named);
    row->path = found ? found : text_copy(row->name + named);
    char *stem = path_stem(row->path);
    // Dots alone would name another folder.
    char *key = text_format("%s%s%s", stem[strspn(stem, ".")] ? stem : "model", row->clusters ? "+kmeans" : "",
                            row->prunes ? "+prune" : "");
    free(stem);
    if (named > 1) {
        row->name[named - 1] = 0;
    } else {
        free(row->name);
        row->name = text_copy(key);
    }
    if (text_ends_with(row->path, ".json"))
        free(key);
    else
        row->key = key;
    add_replicates(study, row);
    return check_kind(row, word, error) && check_distinct(study, row, error);
}
