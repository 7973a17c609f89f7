// What every kernel uses: packs of channels, and a way to launch.
#pragma once
#include "nn/backend/cuda/kernels.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <string.h>

#include "base/memory.h"

#define DEVICE __device__ __forceinline__
#define FOR_PACK(i) _Pragma("unroll") for (int i = 0; i < PACK; i++)

enum { THREADS = 256 };

struct Values {
    float at[PACK];

    DEVICE float &operator[](int i) { return at[i]; }
    DEVICE float operator[](int i) const { return at[i]; }
    DEVICE void operator+=(const Values &other) { FOR_PACK(i) at[i] += other[i]; }
};

static DEVICE void convert_pair(float a, float b, float *pair) {
    pair[0] = a;
    pair[1] = b;
}

static DEVICE void convert_pair(float a, float b, __nv_bfloat16 *pair) {
    __nv_bfloat162 both = __floats2bfloat162_rn(a, b);
    pair[0] = both.x;
    pair[1] = both.y;
}

static DEVICE void convert_pair(float a, float b, __half *pair) {
    __half2 both = __floats2half2_rn(a, b);
    pair[0] = both.x;
    pair[1] = both.y;
}

// PACK values as they lie in memory.
template <typename T> struct Pack {
    uint4 words[sizeof(T) * PACK / sizeof(uint4)];

    DEVICE Values values() const {
        T items[PACK];
        memcpy((void *)items, words, sizeof items);
        Values values;
        FOR_PACK(i) values[i] = (float)items[i];
        return values;
    }
};

// A View, on the device.
template <typename T> struct Rows {
    T *data;
    int stride;

    DEVICE T *at(size_t row, int channel) const { return data + row * stride + channel; }
    DEVICE Pack<T> fetch(size_t row, int channel) const { return *(const Pack<T> *)at(row, channel); }
    DEVICE Values load(size_t row, int channel) const { return fetch(row, channel).values(); }

    DEVICE void store(size_t row, int channel, const Values &values) const {
        T items[PACK];
        FOR_PACK(i) if (i % 2 == 0) convert_pair(values[i], values[i + 1], items + i);
        Pack<T> pack;
        memcpy(pack.words, items, sizeof items);
        *(Pack<T> *)at(row, channel) = pack;
    }
};

template <typename T> static Rows<T> rows_of(const View &view) {
    return {(T *)view.data, view.stride};
}

// Calls `work` with a value of the C++ type that `type` names.
template <typename Work> static void with_type(Type type, Work work) {
    if (type == TYPE_BF16)
        work(__nv_bfloat16());
    else if (type == TYPE_F16)
        work(__half());
    else
        work(float());
}

template <typename... Parameters, typename... Arguments>
static void start(const Launch *launch, void (*kernel)(Parameters...), dim3 blocks, int threads,
                  Arguments... arguments) {
    cudaLaunchConfig_t config = {blocks, dim3(threads), 0, launch->stream, NULL, 0};
    cudaLaunchKernelEx(&config, kernel, arguments...);
}

// For kernels with one thread an item.
static inline dim3 blocks_for(size_t items) {
    return dim3((unsigned)GREATER(DIVIDE_UP(items, THREADS), 1));
}

static DEVICE size_t item_index() {
    return (size_t)blockIdx.x * THREADS + threadIdx.x;
}

// Adds a block's values to `total`. Blocks arrive in any order, but doubles hold sums of floats all but exactly,
// so the result as a float is the same each time. All THREADS threads must call it.
static DEVICE void add_to_total(float value, double *total) {
    __shared__ float warps[THREADS / 32];
    for (int distance = 16; distance; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    if (threadIdx.x % 32 == 0)
        warps[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int i = 1; i < THREADS / 32; i++)
            value += warps[i];
        if (value != 0)
            atomicAdd(total, (double)value);
    }
    __syncthreads();
}
