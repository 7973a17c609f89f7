// In place of nccl.c, where the build found no NCCL.
#include "nn/backend/cuda/libraries.h"

#define ABSENCE "the CUDA plug-in was built without NCCL, which several cards need; install it, then run make again"

bool nccl_join(Team *team, Error *error) {
    (void)team;
    return FAIL(error, ABSENCE);
}

bool nccl_sum(cudaStream_t stream, void *values, size_t count, SumType type, Error *error) {
    (void)stream, (void)values, (void)count, (void)type;
    return FAIL(error, ABSENCE);
}
