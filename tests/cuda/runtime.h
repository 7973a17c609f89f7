// What the parts of the stand-in runtime share.
#pragma once
#include "tests/cuda/cuda_runtime.h"

extern "C" {
#include "tests/cuda/shim.h"
}

// Returns `status`, and keeps it for cudaGetLastError.
cudaError_t refuse(cudaError_t status);

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work, float milliseconds = 0.01f);

// The linker lays these out before and after the kernels' own shared memory: see shim.mk.
enum { MOST_DYNAMIC_SHARED = 48 << 10 };
extern __thread char shared_start[1], dynamic_shared[MOST_DYNAMIC_SHARED];
