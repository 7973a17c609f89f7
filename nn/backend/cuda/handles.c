#include "nn/backend/cuda/handles.h"

#include "base/memory.h"
#include "base/text.h"

Libraries *libraries_open(Error *error) {
    Libraries *libraries = NEW(Libraries, 1);
    cudnnStatus_t status = cudnnCreate(&libraries->cudnn);
    if (status != CUDNN_STATUS_SUCCESS)
        error_set(error, "cuDNN does not start: %s", cudnnGetErrorString(status));
    else if (cublasLtCreate(&libraries->cublas) != CUBLAS_STATUS_SUCCESS)
        error_set(error, "cuBLAS does not start");
    else
        return libraries;
    libraries_close(libraries);
    return NULL;
}

void libraries_close(Libraries *libraries) {
    if (libraries && libraries->cudnn)
        cudnnDestroy(libraries->cudnn);
    if (libraries && libraries->cublas)
        cublasLtDestroy(libraries->cublas);
    free(libraries);
}

char *libraries_version(void) {
    return text_format("cudnn %zu cublas %zu", cudnnGetVersion(), cublasLtGetVersion());
}
