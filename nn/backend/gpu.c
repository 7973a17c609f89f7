#include "base/plugin.h"
#include "nn/backend/backend.h"

#include <dlfcn.h>
#include <stdlib.h>

#define PLUGIN "espalier-cuda.so"

bool gpu_is_present(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*start)(unsigned) = driver ? (int (*)(unsigned))dlsym(driver, "cuInit") : NULL;
    return start && start(0) == 0;
}

// The plug-in stays loaded.
Device *gpu_open(Team *team, Error *error) {
    if (!gpu_is_present())
        return FAIL_NULL(error, "there is no NVIDIA card with a working driver here");
    char *path = plugin_find(PLUGIN);
    if (!path)
        return FAIL_NULL(error, PLUGIN " is missing: it is neither beside Espalier nor in ../lib/espalier; install the "
                                       "CUDA toolkit and cuDNN 9, then run make again");
    void *plugin = dlopen(path, RTLD_NOW);
    free(path);
    Device *(*open)(Team *, Error *) = plugin ? (Device * (*)(Team *, Error *)) dlsym(plugin, "cuda_open") : NULL;
    if (!open)
        return FAIL_NULL(error, "%s; install cuDNN 9 and cuBLAS, or add their folders to LD_LIBRARY_PATH", dlerror());
    return open(team, error);
}
