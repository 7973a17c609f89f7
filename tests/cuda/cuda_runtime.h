// Stands in for NVIDIA's header: what a kernel's source needs to compile as plain C++.
#pragma once
#include "tests/cuda/cuda_runtime_api.h"

#include <functional>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <tuple>

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// This gathers all shared memory in one place: see poison_shared_memory. The dynamic part must be declared as
// `extern __shared__ T dynamic_shared[]`.
#define __shared__ thread_local

struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned across = 1, unsigned down = 1, unsigned deep = 1) : x(across), y(down), z(deep) {}
};

template <typename T> struct alignas(2 * sizeof(T)) Vector2 { T x, y; };
template <typename T> struct alignas(4 * sizeof(T)) Vector4 { T x, y, z, w; };
typedef Vector2<unsigned> uint2;
typedef Vector4<unsigned> uint4;
typedef Vector2<float> float2;
typedef Vector4<float> float4;

extern dim3 threadIdx, blockIdx, blockDim, gridDim;
enum { warpSize = 32 };

// Threads must meet at one and the same line.
void __syncthreads(int line = __builtin_LINE());
void __syncwarp(unsigned mask = ~0U);

// Waits for the lanes in `mask`, and lists what each one offers. The offers must stay until a __syncwarp.
// Every exchange within a warp can be built on it.
const void *const *warp_offers(unsigned mask, const void *offer);
int warp_lane();

template <typename T> T __shfl_sync(unsigned mask, T value, int lane) {
    T result = *(const T *)warp_offers(mask, &value)[lane % warpSize];
    __syncwarp(mask);
    return result;
}

template <typename T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return __shfl_sync(mask, value, warp_lane() ^ distance);
}

template <typename T> T __shfl_down_sync(unsigned mask, T value, int distance) {
    return __shfl_sync(mask, value, warp_lane() + (warp_lane() + distance < warpSize ? distance : 0));
}

// Threads take turns only at barriers, so these are atomic as they are.
template <typename T> T atomicExch(T *place, T value) {
    T old = *place;
    *place = value;
    return old;
}

template <typename T> T atomicAdd(T *place, T value) {
    return atomicExch(place, (T)(*place + value));
}

inline void __threadfence() {}

inline unsigned __float_as_uint(float value) {
    return __builtin_bit_cast(unsigned, value);
}

inline float __uint_as_float(unsigned bits) {
    return __builtin_bit_cast(float, bits);
}

enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization = 6 };

struct cudaLaunchAttribute {
    cudaLaunchAttributeID id;
    struct {
        int programmaticStreamSerializationAllowed;
    } val;
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute *attrs;
    unsigned numAttrs;
};

cudaError_t launch_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread);

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...arguments) {
    static_assert((0 + ... + sizeof(Parameters)) <= 4096, "a kernel's parameters are limited to 4 KB");
    std::tuple<Parameters...> copies(arguments...);
    return launch_grid(*config, [=] { std::apply(kernel, copies); });
}
