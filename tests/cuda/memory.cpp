// The card, its errors and its memory, which starts as NaNs. Copies and fills must stay within one allocation.
#include "tests/cuda/runtime.h"

#include <map>
#include <stdlib.h>
#include <utility>

Shim shim;
alignas(16) __thread char dynamic_shared[MOST_DYNAMIC_SHARED];

typedef std::map<const char *, size_t, std::greater<>> Allocations;
static Allocations on_card, page_locked;
static cudaError_t last_error;

cudaError_t refuse(cudaError_t status) {
    return last_error = status;
}

cudaError_t cudaGetLastError(void) {
    return std::exchange(last_error, cudaSuccess);
}

const char *cudaGetErrorString(cudaError_t status) {
    static const char *const messages[] = {"no error",
                                           "invalid argument",
                                           "out of memory",
                                           "invalid launch",
                                           "not finished yet",
                                           "not allowed during a capture",
                                           "a wait crosses the edge of a capture",
                                           "a captured stream was not joined"};
    return messages[status];
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = shim.cards;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    shim.chosen_card = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    *properties = {"Host shim", shim.memory, shim.capability / 10, shim.capability % 10, shim.processors, device};
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    *available = shim.memory - shim.allocated_bytes;
    *total = shim.memory;
    return cudaSuccess;
}

static bool holds(const Allocations &allocations, const void *memory, size_t size) {
    auto found = allocations.lower_bound((const char *)memory);
    return found != allocations.end() && (const char *)memory + size <= found->first + found->second;
}

static cudaError_t take(Allocations &allocations, void **memory, size_t size) {
    if (posix_memalign(memory, 256, size))
        return refuse(cudaErrorMemoryAllocation);
    allocations[(char *)*memory] = size;
    return cudaSuccess;
}

static cudaError_t give_back(Allocations &allocations, void *memory) {
    if (!memory)
        return cudaSuccess;
    cudaDeviceSynchronize();
    if (!allocations.erase((char *)memory))
        return refuse(cudaErrorInvalidValue);
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t size) {
    if (size > shim.memory - shim.allocated_bytes || take(on_card, memory, size))
        return refuse(cudaErrorMemoryAllocation);
    shim.allocated_bytes += size;
    memset(*memory, 0xFF, size);
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    if (on_card.count((char *)memory))
        shim.allocated_bytes -= on_card[(char *)memory];
    return give_back(on_card, memory);
}

cudaError_t cudaMallocHost(void **memory, size_t size) {
    return take(page_locked, memory, size);
}

cudaError_t cudaFreeHost(void *memory) {
    return give_back(page_locked, memory);
}

// As with a card, pageable memory is finished with when this returns, and page-locked memory is not.
cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    bool up = kind == cudaMemcpyHostToDevice, down = kind == cudaMemcpyDeviceToHost;
    if (size && (holds(on_card, target, size) == down || holds(on_card, source, size) == up))
        return refuse(cudaErrorInvalidValue);
    shim.uploaded_bytes += up ? size : 0;
    enqueue(stream, [=] { memcpy(target, source, size); });
    bool pageable = (up || down) && !holds(page_locked, up ? source : target, size);
    return pageable ? cudaStreamSynchronize(stream) : cudaSuccess;
}

cudaError_t cudaMemset2DAsync(void *target, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
    if (width > pitch || (height && !holds(on_card, target, (height - 1) * pitch + width)))
        return refuse(cudaErrorInvalidValue);
    return enqueue(stream, [=] {
        for (size_t row = 0; row < height; row++)
            memset((char *)target + row * pitch, value, width);
    });
}

cudaError_t cudaMemsetAsync(void *target, int value, size_t size, cudaStream_t stream) {
    return cudaMemset2DAsync(target, size, value, size, 1, stream);
}
