#include "jobs/photos/results.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/text.h"
#include "data/table.h"

#include <ctype.h>
#include <jansson.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

struct ResultFolder {
    const char *folder;
    Table inputs;     // by their identities on disk
    json_t *requests; // how often each name has been asked for
    char *ledger;     // the path of the hidden file
    json_t *stamps;   // the set that it holds
    json_t *claims;   // the paths that this run may have written
};

typedef struct {
    char text[80]; // empty if there is no such file
} Stamp;

// Editing, replacing or renaming a file changes its stamp.
static Stamp stamp_of(const char *path) {
    Stamp stamp = {0};
    struct stat status;
    if (lstat(path, &status) == 0)
        snprintf(stamp.text, sizeof stamp.text, "%jx:%jx:%jx.%lx", (uintmax_t)status.st_ino, (uintmax_t)status.st_size,
                 (uintmax_t)status.st_ctim.tv_sec, (unsigned long)status.st_ctim.tv_nsec);
    return stamp;
}

ResultFolder *result_folder_open(const PhotoFiles *files) {
    ResultFolder *results = NEW(ResultFolder, 1);
    *results = (ResultFolder){.folder = files->out,
                              .requests = json_object(),
                              .ledger = path_join(files->out, ".espalier-results"),
                              .stamps = json_object(),
                              .claims = json_array()};
    json_object_update_new(results->stamps, json_load_file(results->ledger, 0, NULL));
    for (int i = 0; i < files->count; i++) {
        FileIdentity identity = file_identity(files->paths[i]);
        if (identity.text[0])
            table_add(&results->inputs, identity.text, i);
    }
    return results;
}

void result_folder_close(ResultFolder *results) {
    if (!results)
        return;
    for (size_t i = 0; i < json_array_size(results->claims); i++) {
        Stamp stamp = stamp_of(json_string_value(json_array_get(results->claims, i)));
        if (stamp.text[0])
            json_object_set_new(results->stamps, stamp.text, json_true());
    }
    char *text = json_array_size(results->claims) ? json_dumps(results->stamps, JSON_COMPACT) : NULL;
    Error error;
    if (text && !file_write(results->ledger, text, strlen(text), &error))
        log_warning("%s", error.message);
    free(text);
    table_free(&results->inputs);
    json_decref(results->requests);
    free(results->ledger);
    json_decref(results->stamps);
    json_decref(results->claims);
    free(results);
}

// Returns how many requests for the name came before. Case is ignored, as memory cards ignore it.
static int request_name(ResultFolder *results, const char *name) {
    char *key = text_lower(name);
    int before = (int)json_integer_value(json_object_get(results->requests, key));
    json_object_set_new_nocheck(results->requests, key, json_integer(before + 1));
    free(key);
    return before;
}

static bool may_replace(const ResultFolder *results, const char *path) {
    Stamp stamp = stamp_of(path);
    return !stamp.text[0] || json_object_get(results->stamps, stamp.text);
}

static bool claim(ResultFolder *results, const char *name, const char *path) {
    char *array = text_format("%s.npy", name), *drawing = text_format("%s.svg", name);
    const char *paths[] = {path, array, drawing};
    bool allowed = table_find(&results->inputs, file_identity(path).text) < 0;
    for (int i = 0; i < COUNT_OF(paths); i++)
        allowed = allowed && may_replace(results, paths[i]);
    for (int i = 0; allowed && i < COUNT_OF(paths); i++) {
        json_object_del(results->stamps, stamp_of(paths[i]).text);
        json_array_append_new(results->claims, json_string_nocheck(paths[i]));
    }
    free(array);
    free(drawing);
    return allowed;
}

static char *unused_path(ResultFolder *results, const char *wanted, const char *extension) {
    for (;;) {
        int before = request_name(results, wanted);
        char *name = before ? text_format("%s-%d", wanted, before + 1) : text_copy(wanted);
        char *path = text_format("%s.%s", name, extension);
        bool unused = (!before || !request_name(results, name)) && claim(results, name, path);
        free(name);
        if (unused)
            return path;
        free(path);
    }
}

char *result_folder_path(ResultFolder *results, const char *stem, const char *label, const char *extension,
                         Error *error) {
    char *name = text_format("%s-%s", stem, label);
    // A label may hold a class's name, which may hold anything.
    for (char *letter = name + strlen(stem); *letter; letter++)
        if (!(*letter & 0x80) && !isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    char *wanted = path_join(results->folder, name), *folder = path_folder(wanted);
    char *path = folder_create(folder, error) ? unused_path(results, wanted, extension) : NULL;
    free(folder);
    free(wanted);
    free(name);
    return path;
}
