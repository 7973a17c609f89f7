// The vectors that the files in kernels/ are written over: 16 floats with AVX-512, 8 with AVX2, else 4 (SSE2, NEON).
// They are the compiler's vector types, so C's operators work on them, with scalars too, and `v[lane]` indexes them.
// Include this before any formula of nn/math/.
#pragma once
#define REAL_IS_VECTOR
#include "nn/graph/tensor.h"
#include "nn/math/real.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#ifndef KERNEL_SUFFIX
#define KERNEL_SUFFIX baseline
#endif
#define KERNEL_JOIN(name, suffix) name##_##suffix
#define KERNEL_EXPAND(name, suffix) KERNEL_JOIN(name, suffix)
#define KERNEL(name) KERNEL_EXPAND(name, KERNEL_SUFFIX)

#if defined(__AVX512F__)
#define LANES 16
#define X86(operation) _mm512_##operation
#elif defined(__AVX2__)
#define LANES 8
#define X86(operation) _mm256_##operation
#elif defined(__x86_64__)
#define LANES 4
#define X86(operation) _mm_##operation
#else
#define LANES 4
#endif

typedef float Real __attribute__((vector_size(4 * LANES)));
typedef int32_t Integers __attribute__((vector_size(4 * LANES))); // also what a comparison gives: -1 or 0
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

FORMULA Real real_of(float value) {
    return value - (Real){0};
}

// Both convert by value, the first towards zero. A cast between vector types keeps the bits instead.
FORMULA Integers integers_from_real(Real x) {
    return __builtin_convertvector(x, Integers);
}

FORMULA Real real_from_integers(Integers x) {
    return __builtin_convertvector(x, Real);
}

FORMULA Real real_select(Integers mask, Real then, Real otherwise) {
    return (Real)((mask & (Integers)then) | (~mask & (Integers)otherwise));
}

FORMULA Real real_if_above(Real a, Real b, Real then, Real otherwise) {
#if LANES == 16
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), otherwise, then);
#else
    return real_select(a > b, then, otherwise);
#endif
}

// Like the scalar forms, both give `b` if either is not a number.
FORMULA Real real_min(Real a, Real b) {
#ifdef X86
    return X86(min_ps)(a, b);
#else
    return real_if_above(b, a, a, b);
#endif
}

FORMULA Real real_max(Real a, Real b) {
#ifdef X86
    return X86(max_ps)(a, b);
#else
    return real_if_above(a, b, a, b);
#endif
}

FORMULA Real real_sqrt(Real x) {
#ifdef X86
    return X86(sqrt_ps)(x);
#else
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sqrtf(x[lane]);
    return x;
#endif
}

// 2 to the power of x, within 2e-7 of it, or roughly within 8e-5; it may saturate beyond 2^-125 and 2^125.
FORMULA Real real_exp2(Real x, bool roughly) {
#if LANES == 16
    Real part = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    x = real_min(real_of(125), real_max(real_of(-125), x));
    Integers exponent = integers_from_real(x + 127.0f);
    Real part = x - (real_from_integers(exponent) - 127.0f);
#endif
    Real power = 1.8671301e-3f * part + 9.0170299e-3f;
    power = power * part + 5.5799913e-2f;
    power = power * part + 2.4016445e-1f;
    power = power * part + 6.9315131e-1f;
    power = power * part + 1.0f;
    if (roughly)
        power = ((7.802466e-2f * part + 2.2606759e-1f) * part + 6.9583303e-1f) * part + 9.9992531e-1f;
#if LANES == 16
    return _mm512_scalef_ps(power, x);
#else
    return power * (Real)(exponent << 23);
#endif
}

FORMULA Real real_sigmoid_as(Real x, bool roughly) {
    Real divisor = 1.0f + real_exp2(x * -1.44269504f, roughly);
#if LANES == 16
    if (roughly)
        return _mm512_rcp14_ps(divisor);
#endif
    return 1.0f / divisor;
}

FORMULA Real real_sigmoid(Real x) {
    return real_sigmoid_as(x, false);
}

FORMULA float real_sum(Real x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += x[lane];
    return sum;
}

// Rounds to nearest, ties to even, and keeps what is not a number.
FORMULA Halves real_to_bf16(Real x) {
#ifdef __AVX512BF16__
    return (Halves)_mm512_cvtneps_pbh(x);
#else
    Words bits = (Words)x;
    Words rounded = (Words)real_select(x == x, (Real)(bits + 0x7FFF + (bits >> 16 & 1)), real_of(NAN));
    return __builtin_convertvector(rounded >> 16, Halves);
#endif
}

// GCC splits a generic widening into halves.
FORMULA Words words_from_halves(Halves x) {
#if LANES == 16
    return (Words)_mm512_cvtepu16_epi32((__m256i)x);
#elif LANES == 8
    return (Words)_mm256_cvtepu16_epi32((__m128i)x);
#else
    return __builtin_convertvector(x, Words);
#endif
}

#if LANES == 16
#define FIRST_LANES(count) ((__mmask16)((1u << (count)) - 1))
#define LOAD_PART(width, bits, target, source, count)                                                                  \
    ((target) = (__typeof__(target))_mm##width##_maskz_loadu_epi##bits(FIRST_LANES(count), source))
#define STORE_PART(width, bits, vector, target, source, count)                                                         \
    _mm##width##_mask_storeu_epi##bits(target, FIRST_LANES(count), (vector)(source))
#else
#define LOAD_PART(width, bits, target, source, count)                                                                  \
    do {                                                                                                               \
        __typeof__(target) part = {0};                                                                                 \
        memcpy(&part, source, (size_t)(count) * ((bits) / 8));                                                         \
        (target) = part;                                                                                               \
    } while (0)
#define STORE_PART(width, bits, vector, target, source, count)                                                         \
    do {                                                                                                               \
        __typeof__(source) part = (source);                                                                            \
        memcpy(target, &part, (size_t)(count) * ((bits) / 8));                                                         \
    } while (0)
#endif

// Loads and stores touch only `count` values, at any alignment. LANES or more means all; other lanes load as zero.
FORMULA Halves halves_load(const uint16_t *data, int count) {
    Halves x;
    if (__builtin_expect(count >= LANES, 1))
        memcpy(&x, data, sizeof x);
    else
        LOAD_PART(256, 16, x, data, count);
    return x;
}

FORMULA Real real_from_bf16(Halves x) {
#ifdef __AVX512BF16__
    // One shuffle widens and shifts.
    Words places = (Words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} << 16;
    return (Real)_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, (__m512i)places, _mm512_castsi256_si512((__m256i)x));
#else
    return (Real)(words_from_halves(x) << 16);
#endif
}

FORMULA Real real_load(Type type, const void *data, size_t index, int count) {
    if (type == TYPE_F32) {
        Real x;
        if (__builtin_expect(count >= LANES, 1))
            memcpy(&x, (const float *)data + index, sizeof x);
        else
            LOAD_PART(512, 32, x, (const float *)data + index, count);
        return x;
    }
    if (type == TYPE_BF16)
        return real_from_bf16(halves_load((const uint16_t *)data + index, count));
    Bytes x;
    if (__builtin_expect(count >= LANES, 1))
        memcpy(&x, (const uint8_t *)data + index, sizeof x);
    else
        LOAD_PART(, 8, x, (const uint8_t *)data + index, count);
#if LANES == 16
    return real_from_integers((Integers)_mm512_cvtepu8_epi32((__m128i)x));
#else
    return real_from_integers(__builtin_convertvector(x, Integers));
#endif
}

// As TYPE_U8, values must be whole and within 0 to 255.
FORMULA void real_store(Type type, void *data, size_t index, int count, Real value) {
    if (type == TYPE_F32) {
        if (__builtin_expect(count >= LANES, 1))
            memcpy((float *)data + index, &value, sizeof value);
        else
            STORE_PART(512, 32, __m512i, (float *)data + index, value, count);
    } else if (type == TYPE_BF16) {
        Halves x = real_to_bf16(value);
        if (__builtin_expect(count >= LANES, 1))
            memcpy((uint16_t *)data + index, &x, sizeof x);
        else
            STORE_PART(256, 16, __m256i, (uint16_t *)data + index, x, count);
    } else {
        Bytes x = __builtin_convertvector(integers_from_real(value), Bytes);
        if (__builtin_expect(count >= LANES, 1))
            memcpy((uint8_t *)data + index, &x, sizeof x);
        else
            STORE_PART(, 8, __m128i, (uint8_t *)data + index, x, count);
    }
}

FORMULA Real floats_load(const float *data, int count) {
    return real_load(TYPE_F32, data, 0, count);
}

FORMULA void floats_store(float *data, int count, Real value) {
    real_store(TYPE_F32, data, 0, count, value);
}
