// Runs a grid one block at a time, with a fiber for each thread. A thread runs until it must wait for others.
// Blocks and threads go forwards, backwards or shuffled, by turns, so that a missing barrier spoils the result.
#include "tests/cuda/runtime.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <stdio.h>
#include <ucontext.h>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

dim3 threadIdx, blockIdx, blockDim, gridDim;
__thread char shared_start[1];

namespace {

// Stacks are no power of two apart, or their tops would all compete for one set of the cache.
enum { MOST_THREADS = 1024, STACK_BYTES = (64 << 10) + 320 };

struct Fiber {
    void *jump[5];
    const void *stack;
    size_t stack_bytes;
    dim3 index;
};

struct Warp {
    unsigned waiting;
    const void *offers[warpSize];
};

Fiber host, fibers[MOST_THREADS], *current = &host;
Warp warps[MOST_THREADS / warpSize];
const std::function<void()> *thread_body;
std::vector<int> ready, waiting; // the first is a stack, so that a warp runs as far ahead as it can
int living, barrier_line;
std::minstd_rand dice;

[[noreturn]] void stop(const char *reason) {
    fprintf(stderr, "block (%u, %u, %u): %s\n", blockIdx.x, blockIdx.y, blockIdx.z, reason);
    abort();
}

template <typename Iterator> void scramble(Iterator first, Iterator last) {
    unsigned way = dice() % 3;
    if (way == 1)
        std::reverse(first, last);
    else if (way == 2)
        std::shuffle(first, last, dice);
}

// swapcontext makes a system call each time, so it only starts fibers; these two do the rest.
__attribute__((noinline, no_sanitize_address)) void jump_to(Fiber *fiber) {
    __builtin_longjmp(fiber->jump, 1);
}

__attribute__((noinline, no_sanitize_address)) void switch_to(Fiber *next, const ucontext_t *start = NULL) {
    if (next == current)
        return;
    [[maybe_unused]] void *fake_stack;
    if (!__builtin_setjmp(current->jump)) {
        __sanitizer_start_switch_fiber(&fake_stack, next->stack, next->stack_bytes);
        current = next;
        threadIdx = next->index;
        if (start)
            setcontext(start);
        jump_to(next);
    }
    __sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
}

// As on a card, a barrier does not wait for threads that have returned.
void yield() {
    if (ready.empty() && (int)waiting.size() == living) {
        ready.swap(waiting);
        scramble(ready.begin(), ready.end());
    }
    if (ready.empty())
        return living ? stop("a warp waits for lanes that never come") : switch_to(&host);
    Fiber *next = &fibers[ready.back()];
    ready.pop_back();
    switch_to(next);
}

void live() {
    __sanitizer_finish_switch_fiber(NULL, &host.stack, &host.stack_bytes);
    switch_to(&host);
    for (;;) {
        (*thread_body)();
        living--;
        yield();
    }
}

void start_fiber(Fiber *fiber) {
    ucontext_t context;
    getcontext(&context);
    fiber->stack = context.uc_stack.ss_sp = malloc(STACK_BYTES);
    fiber->stack_bytes = context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, live, 0);
    switch_to(fiber, &context);
}

// With NaNs, or huge integers.
void poison_shared_memory(size_t dynamic_bytes) {
    char *volatile first = shared_start, *volatile last = dynamic_shared + dynamic_bytes;
    if (last <= first + 1024)
        stop("the linker has put the kernels' shared memory elsewhere");
    memset(first, 0xFF, last - first);
}

dim3 index_within(dim3 sides, unsigned number) {
    return {number % sides.x, number / sides.x % sides.y, number / sides.x / sides.y};
}

size_t volume(dim3 sides) {
    return (size_t)sides.x * sides.y * sides.z;
}

void run_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread) {
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    thread_body = &thread;
    int threads = (int)volume(blockDim);
    for (int i = 0; i < threads; i++) {
        if (!fibers[i].stack)
            start_fiber(&fibers[i]);
        fibers[i].index = index_within(blockDim, i);
    }
    std::vector<unsigned> blocks(volume(gridDim));
    std::iota(blocks.begin(), blocks.end(), 0);
    scramble(blocks.begin(), blocks.end());
    for (unsigned block : blocks) {
        blockIdx = index_within(gridDim, block);
        poison_shared_memory(config.dynamicSmemBytes);
        waiting.resize(living = threads);
        std::iota(waiting.begin(), waiting.end(), 0);
        yield();
    }
}

} // namespace

void __syncthreads(int line) {
    if (!waiting.empty() && line != barrier_line)
        stop("threads wait at different barriers");
    barrier_line = line;
    waiting.push_back((int)(current - fibers));
    yield();
}

int warp_lane() {
    return (int)(current - fibers) % warpSize;
}

void __syncwarp(unsigned mask) {
    int first = (int)(current - fibers) - warp_lane();
    Warp &warp = warps[first / warpSize];
    if (!(mask >> warp_lane() & 1))
        stop("a lane is missing from its own mask");
    warp.waiting |= 1U << warp_lane();
    if ((warp.waiting & mask) == mask) {
        warp.waiting &= ~mask;
        for (int lane = 0; lane < warpSize; lane++)
            if (mask >> lane & 1)
                ready.push_back(first + lane);
        scramble(ready.end() - __builtin_popcount(mask), ready.end());
    }
    yield();
}

const void *const *warp_offers(unsigned mask, const void *offer) {
    Warp &warp = warps[(current - fibers) / warpSize];
    warp.offers[warp_lane()] = offer;
    __syncwarp(mask);
    return warp.offers;
}

cudaError_t launch_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread) {
    dim3 grid = config.gridDim;
    if (!volume(grid) || grid.x > INT32_MAX || grid.y > UINT16_MAX || grid.z > UINT16_MAX || !volume(config.blockDim) ||
        volume(config.blockDim) > MOST_THREADS || config.dynamicSmemBytes > MOST_DYNAMIC_SHARED)
        return refuse(cudaErrorInvalidConfiguration);
    return enqueue(config.stream, [=] { run_grid(config, thread); });
}
