#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/backend/backend.h"

#include <dlfcn.h>
#include <link.h>

#define PLUGIN "espalier-cuda.so"

bool gpu_is_present(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*start)(unsigned) = driver ? (int (*)(unsigned))dlsym(driver, "cuInit") : NULL;
    return start && start(0) == 0;
}

// Beside a program or a library, or where it is installed with one. NULL if it is in none of those places.
static char *plugin_near(const char *file) {
    static const char *const places[] = {".", "espalier", "../lib/espalier", "../../lib/espalier"};
    char *whole = realpath(file, NULL), *folder = whole ? path_folder(whole) : NULL, *path = NULL;
    for (int i = 0; folder && !path && i < COUNT_OF(places); i++) {
        path = text_format("%s/%s/" PLUGIN, folder, places[i]);
        if (!file_exists(path)) {
            free(path);
            path = NULL;
        }
    }
    free(whole);
    free(folder);
    return path;
}

static char *find_plugin(void) {
    Dl_info symbol;
    struct link_map *self = NULL; // its name is empty unless this code is in a shared library
    bool known = dladdr1((void *)find_plugin, &symbol, (void **)&self, RTLD_DL_LINKMAP);
    char *path = known ? plugin_near(self->l_name) : NULL;
    return path ? path : plugin_near("/proc/self/exe");
}

// The plug-in stays loaded.
Device *gpu_open(Error *error) {
    if (!gpu_is_present())
        return FAIL_NULL(error, "there is no NVIDIA card with a working driver here");
    char *path = find_plugin();
    if (!path)
        return FAIL_NULL(error, PLUGIN " is missing: it is neither beside Espalier nor in ../lib/espalier; install the "
                                       "CUDA toolkit and cuDNN 9, then run make again");
    void *plugin = dlopen(path, RTLD_NOW);
    free(path);
    Device *(*open)(Error *) = plugin ? (Device * (*)(Error *)) dlsym(plugin, "cuda_open") : NULL;
    if (!open)
        return FAIL_NULL(error, "%s; install cuDNN 9 and cuBLAS, or add their folders to LD_LIBRARY_PATH", dlerror());
    return open(error);
}
