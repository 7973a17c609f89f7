// Finds and reads a .names file: one class a line.
#include "nn/formats/darknet_names.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/darknet_file.h"

#include <dirent.h>
#include <jansson.h>

enum { MOST_BYTES = 1 << 20 };

static const char *chosen_path;

void darknet_use_names(const char *path) {
    chosen_path = path;
}

// A list of exactly `count` strings, or NULL.
static json_t *read_names(const char *path, int count, Error *error) {
    char *text = file_read_text(path, MOST_BYTES, error), *rest = text, *line;
    json_t *names = json_array();
    bool ok = text != NULL;
    for (int number = 1; ok && (line = text_next_line(&rest)); number++) {
        line = text_trim(line);
        ok = !*line || json_array_append_new(names, json_string(line)) == 0 ||
             FAIL(error, "%s:%d: is not UTF-8; save the file in that encoding", path, number);
    }
    free(text);
    if (ok && (json_array_size(names) == (size_t)count ||
               FAIL(error, "%s: has %zu names, but the model has %d classes; give a file with one name a line for each",
                    path, json_array_size(names), count)))
        return names;
    json_decref(names);
    return NULL;
}

static int is_names_file(const struct dirent *entry) {
    return entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".names");
}

// Copies of one list are no ambiguity.
static json_t *search_folder(const char *weights_path, int count) {
    char *folder = path_folder(weights_path);
    struct dirent **entries = NULL;
    int entry_count = scandir(folder, &entries, is_names_file, alphasort);
    json_t *found = NULL;
    bool ambiguous = false;
    Error reason = {"there is no .names file beside it"};
    for (int i = 0; i < entry_count; i++) {
        char *path = path_join(folder, entries[i]->d_name);
        json_t *names = read_names(path, count, &reason);
        ambiguous |= names && found && !json_equal(names, found);
        if (found)
            json_decref(names);
        else
            found = names;
        free(path);
        free(entries[i]);
    }
    free(entries);
    free(folder);
    if (found && !ambiguous)
        return found;
    json_decref(found);
    log_warning("%s: its classes are only numbered, until --names FILE names them (%s)", weights_path,
                ambiguous ? "several .names files beside it would fit" : reason.message);
    return NULL;
}

bool darknet_name_classes(Model *model, const char *weights_path, Error *error) {
    int count = model->graph.heads.class_count;
    char *own = darknet_companion(weights_path, ".names");
    const char *path = chosen_path ? chosen_path : file_exists(own) ? own : NULL;
    json_t *names = path ? read_names(path, count, error) : search_folder(weights_path, count);
    for (int i = 0; names && i < count; i++) {
        free(model->class_names[i]);
        model->class_names[i] = text_copy(json_string_value(json_array_get(names, i)));
    }
    bool ok = names || !path;
    json_decref(names);
    free(own);
    return ok;
}
