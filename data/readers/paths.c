#include "data/readers/paths.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/table.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <glib.h>
#include <string.h>

// `words` ends with NULL.
static bool is_among(const char *text, size_t length, const char *const *words) {
    for (; *words; words++)
        if (strlen(*words) == length && strncasecmp(text, *words, length) == 0)
            return true;
    return false;
}

static int is_wanted(const struct dirent *item) {
    static const char *const unwanted[] = {
        "__MACOSX",           "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", "SegmentationClass",
        "SegmentationObject", NULL};
    return item->d_name[0] != '.' && !is_among(item->d_name, strlen(item->d_name), unwanted);
}

// Links can lead to a folder twice, or in a circle.
static bool is_first_visit(const char *folder, Table *visited) {
    FileIdentity identity = file_identity(folder);
    return !identity.text[0] || (table_find(visited, identity.text) < 0 && table_add(visited, identity.text, 0) == 0);
}

static bool walk(const char *folder, Table *visited, Names *files, Error *error) {
    if (!is_first_visit(folder, visited))
        return true;
    struct dirent **items;
    int count = scandir(folder, &items, is_wanted, alphasort);
    if (count < 0)
        return FAIL(error, "%s: cannot be listed: %s", folder, strerror(errno));
    bool ok = files->count + count <= MOST_FILES ||
              FAIL(error, "%s: takes the data set over the limit of %d files", folder, MOST_FILES);
    for (int i = 0; i < count; i++) {
        char *path = path_join(folder, items[i]->d_name);
        if (items[i]->d_type != DT_REG && folder_exists(path)) {
            ok = ok && walk(path, visited, files, error);
            free(path);
        } else {
            names_take(files, path);
        }
        free(items[i]);
    }
    free(items);
    return ok;
}

bool folder_list(const char *folder, Names *files, Error *error) {
    Table visited = {0};
    bool ok = walk(folder, &visited, files, error);
    table_free(&visited);
    return ok;
}

const char *path_below(const char *folder, const char *path) {
    if (strcmp(folder, ".") == 0)
        return path;
    path += strlen(folder);
    return path + (*path == '/');
}

char *path_absolute(const char *current, const char *path) {
    while (text_starts_with(path, "//")) // which glib would keep
        path++;
    return g_canonicalize_filename(path, current);
}

bool path_lies_within(const char *folder, const char *path) {
    size_t length = strlen(folder);
    return strcmp(folder, "/") == 0 || (strncmp(folder, path, length) == 0 && (!path[length] || path[length] == '/'));
}

bool path_is_general(const char *folder) {
    const char *second = strchr(folder + 1, '/');
    return !second || (text_starts_with(folder, "/home/") && !strchr(second + 1, '/'));
}

char *path_key(const char *path) {
    static const char *const roles[] = {".",          "images",    "image",  "imgs",  "img",
                                        "JPEGImages", "PNGImages", "labels", "label", "annotations",
                                        "annotation", "xml",       "xmls",   NULL};
    char *key = allocate(strlen(path) + 1, 1), *end = key;
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1)
        if (!is_among(path, (size_t)(slash - path), roles))
            end = mempcpy(end, path, (size_t)(slash - path) + 1);
    const char *dot = strrchr(path, '.');
    *stpncpy(end, path, dot ? (size_t)(dot - path) : strlen(path)) = 0;
    return key;
}

char *path_tidy(char *typed) {
    char *path = text_trim(typed);
    size_t length = strlen(path);
    if (length >= 2 && strchr("\"'", path[0]) && path[length - 1] == path[0]) {
        path[length - 1] = 0;
        path++;
    }
    for (char *slash = path; (slash = strchr(slash, '\\'));)
        *slash = '/';
    while (text_starts_with(path, "./") && path[2] && path[2] != '/')
        path += 2;
    return path;
}

bool path_is_no_image(const char *path) {
    static const char *const endings[] = {".txt", ".xml", ".json", ".cache", "Thumbs.db", "desktop.ini", ".DS_Store"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(path, endings[i]))
            return true;
    return text_starts_with(path_name(path), "._");
}

// Looks through the words of a path's first part. With `alone`, the split's word may have only fillers beside it.
static Split split_of_words(const char *name, bool alone) {
    static const char *const fillers[] = {"",      "set",  "data", "dataset", "split", "images",
                                          "image", "imgs", "img",  "obj",     NULL};
    static const char *const words[][4] = {
        [SPLIT_TRAIN] = {"train", "training"},
        [SPLIT_VALIDATION] = {"val", "valid", "validation"},
        [SPLIT_TEST] = {"test", "testing"},
    };
    Split found = SPLIT_NONE;
    for (size_t length; *name && *name != '/'; name += GREATER(length, 1)) {
        for (length = 0; isalpha((unsigned char)name[length]);)
            length++;
        Split split = SPLIT_TRAIN;
        while (split < SPLIT_NONE && !is_among(name, length, words[split]))
            split++;
        if (alone && split == SPLIT_NONE && !is_among(name, length, fillers))
            return SPLIT_NONE;
        found = LESSER(found, split);
    }
    return found;
}

Split split_of_name(const char *name) {
    return split_of_words(name, false);
}

Split split_of_folders(const char *path) {
    Split split = SPLIT_NONE;
    for (const char *slash; split == SPLIT_NONE && (slash = strchr(path, '/')); path = slash + 1)
        split = split_of_words(path, true);
    return split;
}

char *path_own_folders(const char *path) {
    char *key = path_key(path), *folders = allocate(strlen(key) + 1, 1), *end = folders;
    for (const char *part = key, *slash; (slash = strchr(part, '/')); part = slash + 1)
        if (split_of_words(part, true) == SPLIT_NONE)
            end = mempcpy(end, part, (size_t)(slash - part) + 1);
    if (end > folders)
        end[-1] = 0;
    free(key);
    return folders;
}
