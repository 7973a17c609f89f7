// In place of nccl.c, where the build found no NCCL.
#include "nn/backend/cuda/libraries.h"

#define ABSENCE "the CUDA plug-in was built without NCCL, which several cards need; install it, then run make again"

Nccl *nccl_open(Team *team, Error *error) {
    (void)team;
    return FAIL_NULL(error, ABSENCE);
}

bool nccl_sum(Nccl *nccl, cudaStream_t stream, void *values, size_t count, SumType type, Error *error) {
    (void)nccl, (void)stream, (void)values, (void)count, (void)type;
    return FAIL(error, ABSENCE);
}

void nccl_close(Nccl *nccl) {
    (void)nccl;
}
