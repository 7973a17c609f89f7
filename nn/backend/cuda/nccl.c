// NCCL is loaded when a team asks for it, so that one card needs none.
#include "nn/backend/cuda/libraries.h"

#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>

#define LOAD(library, name) (nccl.name = (__typeof__(name) *)dlsym(library, #name))

static struct {
    __typeof__(ncclGetUniqueId) *ncclGetUniqueId;
    __typeof__(ncclCommInitRank) *ncclCommInitRank;
    __typeof__(ncclAllReduce) *ncclAllReduce;
    __typeof__(ncclGetErrorString) *ncclGetErrorString;
    ncclComm_t communicator;
} nccl;

// NCCL 2.22 and later would otherwise connect, and take memory for that, while a step is being captured.
static bool load(Error *error) {
    setenv("NCCL_RUNTIME_CONNECT", "0", false);
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    return (library && LOAD(library, ncclGetUniqueId) && LOAD(library, ncclCommInitRank) &&
            LOAD(library, ncclAllReduce) && LOAD(library, ncclGetErrorString)) ||
           FAIL(error, "%s; several cards need NCCL: install it, or add its folder to LD_LIBRARY_PATH", dlerror());
}

static bool succeeded(ncclResult_t result, Error *error) {
    return result == ncclSuccess || FAIL(error, "NCCL: %s", nccl.ncclGetErrorString(result));
}

bool nccl_join(Team *team, Error *error) {
    ncclUniqueId id;
    if (!load(error) || (team->rank == 0 && !succeeded(nccl.ncclGetUniqueId(&id), error)))
        return false;
    team->broadcast(team, 0, &id, sizeof id);
    return succeeded(nccl.ncclCommInitRank(&nccl.communicator, team->size, id, team->rank), error);
}

bool nccl_sum(cudaStream_t stream, void *values, size_t count, SumType type, Error *error) {
    static const ncclDataType_t types[] = {
        [SUM_FLOATS] = ncclFloat32, [SUM_DOUBLES] = ncclFloat64, [SUM_INTEGERS] = ncclInt32};
    return succeeded(nccl.ncclAllReduce(values, values, count, types[type], ncclSum, nccl.communicator, stream), error);
}
