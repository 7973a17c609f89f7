#include "nn/graph/cfg_names.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/text.h"
#include "nn/graph/cfg.h"

#include <dirent.h>
#include <string.h>

char *cfg_shipped_folder(void) {
    // As installed; and in a build folder or the bundle.
    static const char *const places[] = {"../share/espalier/cfg", "cfg"};
    char *program = realpath("/proc/self/exe", NULL), *found = NULL;
    for (int i = 0; program && !found && i < COUNT_OF(places); i++) {
        char *place = text_format("%.*s%s", (int)(path_name(program) - program), program, places[i]);
        found = realpath(place, NULL);
        free(place);
    }
    free(program);
    return found;
}

static char *locate_in(const char *folder, const char *name) {
    char *path = path_join(folder, name);
    if (file_exists(path))
        return path;
    char *longer = text_format("%s.cfg", path);
    free(path);
    if (file_exists(longer))
        return longer;
    free(longer);
    return NULL;
}

char *cfg_locate_shipped(const char *name) {
    char *folder = strchr(name, '/') ? NULL : cfg_shipped_folder(), *path = folder ? locate_in(folder, name) : NULL;
    free(folder);
    return path;
}

char *cfg_locate(const char *folder, const char *name) {
    char *path = locate_in(folder, name);
    return path ? path : cfg_locate_shipped(name);
}

static bool is_of_kind(const char *path, CfgKind kind) {
    Error ignored;
    char *text = text_ends_with(path, ".cfg") ? file_read_text(path, file_size(path), &ignored) : NULL;
    Cfg *cfg = text ? cfg_parse(text, path, &ignored) : NULL;
    bool is = cfg && (cfg_find(cfg, "net") ? CFG_NETWORK : CFG_RECIPE) == kind;
    cfg_free(cfg);
    free(text);
    return is;
}

static int by_text(const void *first, const void *second) {
    return strcmp(*(char *const *)first, *(char *const *)second);
}

static Names list_shipped(CfgKind kind) {
    Names names = {0};
    char *folder = cfg_shipped_folder();
    DIR *stream = folder ? opendir(folder) : NULL;
    for (const struct dirent *entry; stream && (entry = readdir(stream));) {
        char *path = path_join(folder, entry->d_name);
        if (is_of_kind(path, kind))
            names_take(&names, path_stem(path));
        free(path);
    }
    if (stream)
        closedir(stream);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, by_text);
    free(folder);
    return names;
}

char *cfg_shipped_names(CfgKind kind) {
    Names names = list_shipped(kind);
    char *text = text_copy("");
    for (int i = 0; i < names.count; i++) {
        char *before = text;
        text = text_format("%s %s", before, names.items[i]);
        free(before);
    }
    names_free(&names);
    return text;
}

char *cfg_suggest(const char *name, CfgKind kind) {
    Names names = list_shipped(kind);
    char *stem = path_stem(name);
    const char *nearest = text_nearest(stem, (const char *const *)names.items, names.count);
    char *text = nearest && (!strchr(name, '/') || strcmp(nearest, stem) == 0)
                     ? text_format("; did you mean %s? 'espalier --help' lists the built-in names", nearest)
                     : text_copy("");
    free(stem);
    names_free(&names);
    return text;
}

// Whether `name` is a shipped network's, and that has a recipe.
static bool has_own_recipe(const char *name) {
    char *longer = text_format("%s-recipe", name), *path = cfg_locate_shipped(longer);
    bool has = path != NULL;
    free(longer);
    free(path);
    return has;
}

char *cfg_resolve(const char *name, CfgKind kind, Error *error) {
    char *path = cfg_locate(".", name);
    if (path && kind == CFG_RECIPE && has_own_recipe(name) && is_of_kind(path, CFG_NETWORK)) {
        free(path);
        return FAIL_NULL(error, "%s: is a network, not a recipe; did you mean %s-recipe?", name, name);
    }
    if (path)
        return path;
    char *suggestion = cfg_suggest(name, kind);
    error_set(error, "%s: %s%s", name, folder_exists(name) ? "is a folder, not a cfg" : "no such file", suggestion);
    free(suggestion);
    return NULL;
}
