#include "data/readers/spellings.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static char *key_of(const char *folder, const char *name) {
    char *folded = text_fold(name), *key = text_format("%s/%s", folder, folded);
    free(folded);
    return key;
}

static void list_folder(Spellings *spellings, const char *folder) {
    table_add(&spellings->listed, folder, 0);
    char *real = spellings_find(spellings, folder);
    struct dirent **items = NULL;
    int count = real ? scandir(real, &items, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        char *key = key_of(folder, items[i]->d_name);
        table_add(&spellings->folded, key, spellings->paths.count);
        names_take(&spellings->paths, path_join(real, items[i]->d_name));
        free(key);
        free(items[i]);
    }
    free(items);
    free(real);
}

// Each level of a path is tried in turn, so absurd ones are not.
static bool is_sensible(const char *path) {
    enum { MOST_LEVELS = 64 };
    int levels = 0;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        levels++;
    return levels <= MOST_LEVELS && strlen(path) < PATH_MAX;
}

char *spellings_find(Spellings *spellings, const char *path) {
    if (access(path, F_OK) == 0)
        return text_copy(path);
    char *folder = path_folder(path), *key = key_of(folder, path_name(path));
    if (is_sensible(path) && table_find(&spellings->listed, folder) < 0)
        list_folder(spellings, folder);
    int index = table_find(&spellings->folded, key);
    free(folder);
    free(key);
    return index < 0 ? NULL : text_copy(spellings->paths.items[index]);
}

char *spellings_locate(Spellings *spellings, const Names *bases, const char *named) {
    while (*named && is_sensible(named)) {
        for (int i = 0; i < bases->count; i++) {
            char *path = path_join(bases->items[i], named), *found = spellings_find(spellings, path);
            free(path);
            if (found)
                return found;
        }
        named += strcspn(named, "/");
        named += strspn(named, "/");
    }
    return NULL;
}

void spellings_free(Spellings *spellings) {
    table_free(&spellings->listed);
    table_free(&spellings->folded);
    names_free(&spellings->paths);
}
