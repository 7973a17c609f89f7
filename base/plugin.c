#include "base/plugin.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <dlfcn.h>
#include <link.h>

static char *find_near(const char *file, const char *name) {
    static const char *const places[] = {".", "espalier", "../lib/espalier", "../../lib/espalier"};
    char *whole = realpath(file, NULL), *folder = whole ? path_folder(whole) : NULL, *path = NULL;
    for (int i = 0; folder && !path && i < COUNT_OF(places); i++) {
        path = text_format("%s/%s/%s", folder, places[i], name);
        if (!file_exists(path)) {
            free(path);
            path = NULL;
        }
    }
    free(whole);
    free(folder);
    return path;
}

char *plugin_find(const char *name) {
    Dl_info symbol;
    struct link_map *self = NULL; // its name is empty unless this code is in a shared library
    bool known = dladdr1((void *)find_near, &symbol, (void **)&self, RTLD_DL_LINKMAP);
    char *path = known ? find_near(self->l_name, name) : NULL;
    return path ? path : find_near("/proc/self/exe", name);
}
