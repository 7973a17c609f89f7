// NCCL is loaded when a team asks for it, so that one card needs none.
#include "base/memory.h"
#include "nn/backend/cuda/libraries.h"

#include <dlfcn.h>
#include <nccl.h>

#define LOAD(nccl, library, name) ((nccl)->name = (__typeof__(name) *)dlsym(library, #name))

struct Nccl {
    __typeof__(ncclGetUniqueId) *ncclGetUniqueId;
    __typeof__(ncclCommInitRank) *ncclCommInitRank;
    __typeof__(ncclAllReduce) *ncclAllReduce;
    __typeof__(ncclCommAbort) *ncclCommAbort;
    __typeof__(ncclGetErrorString) *ncclGetErrorString;
    ncclComm_t communicator;
};

static bool load(Nccl *nccl, Error *error) {
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    return (library && LOAD(nccl, library, ncclGetUniqueId) && LOAD(nccl, library, ncclCommInitRank) &&
            LOAD(nccl, library, ncclAllReduce) && LOAD(nccl, library, ncclCommAbort) &&
            LOAD(nccl, library, ncclGetErrorString)) ||
           FAIL(error, "%s; several cards need NCCL: install it, or add its folder to LD_LIBRARY_PATH", dlerror());
}

static bool succeeded(const Nccl *nccl, ncclResult_t result, Error *error) {
    return result == ncclSuccess || FAIL(error, "NCCL: %s", nccl->ncclGetErrorString(result));
}

Nccl *nccl_open(Team *team, Error *error) {
    Nccl *nccl = NEW(Nccl, 1);
    ncclUniqueId id;
    if (load(nccl, error) && (team->rank > 0 || succeeded(nccl, nccl->ncclGetUniqueId(&id), error))) {
        team->broadcast(team, 0, &id, sizeof id);
        if (succeeded(nccl, nccl->ncclCommInitRank(&nccl->communicator, team->size, id, team->rank), error))
            return nccl;
    }
    free(nccl);
    return NULL;
}

bool nccl_sum(Nccl *nccl, cudaStream_t stream, void *values, size_t count, SumType type, Error *error) {
    static const ncclDataType_t types[] = {
        [SUM_FLOATS] = ncclFloat32, [SUM_DOUBLES] = ncclFloat64, [SUM_INTEGERS] = ncclInt32};
    return succeeded(nccl, nccl->ncclAllReduce(values, values, count, types[type], ncclSum, nccl->communicator, stream),
                     error);
}

// The card is idle by now. ncclCommDestroy could wait for the others, which may still be waiting for this process.
void nccl_close(Nccl *nccl) {
    nccl->ncclCommAbort(nccl->communicator);
    free(nccl);
}
