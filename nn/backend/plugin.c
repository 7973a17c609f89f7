#include "base/files.h"
#include "base/memory.h"
#include "nn/backend/backend.h"

#include <dlfcn.h>

bool gpu_is_present(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*start)(unsigned) = driver ? (int (*)(unsigned))dlsym(driver, "cuInit") : NULL;
    return start && start(0) == 0;
}

// The plug-in lies beside the program, and stays loaded.
Device *gpu_open(Error *error) {
    if (!gpu_is_present())
        return FAIL_NULL(error, "there is no NVIDIA card with a working driver here");
    char *program = realpath("/proc/self/exe", NULL), *folder = path_folder(program ? program : "");
    char *path = path_join(folder, "espalier-cuda.so");
    void *plugin = dlopen(path, RTLD_NOW);
    Device *(*open)(Error *) = plugin ? (Device * (*)(Error *)) dlsym(plugin, "cuda_open") : NULL;
    if (!open && file_exists(path))
        error_set(error, "%s; install cuDNN 9 and cuBLAS, or add their folders to LD_LIBRARY_PATH", dlerror());
    else if (!open)
        error_set(error, "%s is missing; install the CUDA toolkit and cuDNN 9, then run make again", path);
    free(program);
    free(folder);
    free(path);
    return open ? open(error) : NULL;
}
