// The most that the cores can do with this instruction set, against which a profile judges the other kernels.
#include "nn/backend/cpu/kernels/direct.h"

#include "base/log.h"

// Enough independent sums to hide the multipliers' latency, and few enough to stay in registers.
enum { SUMS = LANES == 16 ? 24 : 12, TURNS = 200000, TRIES = 6 };

// Read at run time, so that the compiler can neither fold the sums nor drop them.
static volatile float seed = 1;

FORMULA void multiply(Type type, bool byte_dot) {
    Real sums[SUMS], factor = real_of(seed / TURNS), total = {0};
    UNROLLED (i, SUMS)
        sums[i] = real_of(seed);
    for (int turn = 0; turn < TURNS; turn++)
        UNROLLED (i, SUMS)
            sums[i] = type == TYPE_U8 ? multiply_add_bytes(byte_dot, sums[i], sums[i], factor)
                                      : multiply_add(type, sums[i], sums[i], factor);
    UNROLLED (i, SUMS)
        total += sums[i];
    volatile float kept = real_sum(total);
    (void)kept;
}

static double arithmetic_peak(Type type, bool byte_dot, int threads) {
    double fastest = INFINITY;
    for (int try = 0; try < TRIES; try++) {
        double start = clock_seconds();
#pragma omp parallel for num_threads(threads)
        for (int part = 0; part < threads; part++)
            if (type == TYPE_U8)
                byte_dot ? multiply(TYPE_U8, true) : multiply(TYPE_U8, false);
            else
                type == TYPE_BF16 ? multiply(TYPE_BF16, false) : multiply(TYPE_F32, false);
        fastest = fmin(fastest, clock_seconds() - start);
    }
    return 2.0 * threads * TURNS * SUMS * VECTOR / (double)type_size(type) / fastest;
}

// Each value is read and written in place, which is the most traffic that a kernel gets from the memory.
static double memory_peak(float *values, size_t count, int threads) {
    double fastest = INFINITY;
    for (int try = 0; try < TRIES; try++) {
        double start = clock_seconds();
#pragma omp parallel for num_threads(threads)
        for (size_t i = 0; i < count / LANES; i++)
            floats_store(values + i * LANES, LANES, floats_load(values + i * LANES, LANES) + 1.0f);
        fastest = fmin(fastest, clock_seconds() - start);
    }
    return 2.0 * (double)count * sizeof *values / fastest;
}

Peaks KERNEL(measure_peaks)(float *values, size_t count, bool byte_dot, int threads) {
    Peaks peaks = {.f32 = arithmetic_peak(TYPE_F32, false, threads), .bytes = memory_peak(values, count, threads)};
    peaks.bf16 = DIRECT_TAKES_BF16 ? arithmetic_peak(TYPE_BF16, false, threads) : 0;
    peaks.int8 = DIRECT_TAKES_U8 ? arithmetic_peak(TYPE_U8, byte_dot, threads) : 0;
    return peaks;
}
