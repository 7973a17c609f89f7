// What our own convolutions share. Their operands are 32-bit words: one f32, or two bf16 or four bytes whose
// products are summed by a single instruction. A tile of sums stays in registers while one operand is broadcast against
// the other.
#pragma once
#include "nn/backend/cpu/kernels/kernels.h"

enum { WORD = 4, VECTOR = WORD * LANES };

#ifdef __AVX512BF16__
#define DIRECT_TAKES_BF16 true
#else
#define DIRECT_TAKES_BF16 false
#endif
#define DIRECT_TAKES_U8 (LANES >= 8)

Plan *KERNEL(direct_gradient_plan)(const Call *call, const Workspace *work);
void KERNEL(direct_gradient_run)(const Plan *base, const Workspace *work);

FORMULA int values_in_word(Type type) {
    return type == TYPE_U8 ? 4 : type == TYPE_BF16 ? 2 : 1;
}

FORMULA Real broadcast_word(const char *word) {
    int32_t bits;
    memcpy(&bits, word, sizeof bits);
    return (Real)(bits + (Integers){0});
}

FORMULA Real multiply_add(Type type, Real sum, Real a, Real b) {
#ifdef __AVX512BF16__
    if (type == TYPE_BF16)
        return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#endif
    (void)type;
    return sum + a * b;
}

// The sums are 32-bit integers. Without VNNI, pairs of products must fit in 16 bits: see Device.largest_weight.
FORMULA Real multiply_add_bytes(bool dot, Real sum, Real weights, Real inputs) {
#if LANES >= 8
    if (dot) {
        // The compiler may not use VNNI elsewhere in this file, since the processor may lack it.
#if LANES == 16
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
#else
        __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(inputs), "x"(weights));
#endif
        return sum;
    }
    typedef __typeof__(X86(set1_epi16)(1)) Native;
    Native pairs = X86(maddubs_epi16)((Native)inputs, (Native)weights);
    return (Real)((Integers)sum + (Integers)X86(madd_epi16)(pairs, X86(set1_epi16)(1)));
#else
    (void)dot, (void)weights, (void)inputs;
    return sum;
#endif
}

FORMULA Real pair_up(Halves first, Halves second) {
    return (Real)(words_from_halves(first) | words_from_halves(second) << 16);
}

// Two vectors of consecutive values, rounded to bf16.
FORMULA Real words_of(Real low, Real high) {
#ifdef __AVX512BF16__
    return (Real)_mm512_cvtne2ps_pbh(high, low);
#else
    Halves halves[2] = {real_to_bf16(low), real_to_bf16(high)};
    return floats_load((const float *)halves, LANES);
#endif
}

// One of `bands` even shares, in whole units; empty past the last.
static inline Range band_of(Range whole, size_t unit, size_t band, size_t bands) {
    Range units = range_part(DIVIDE_UP(whole.end - whole.first, unit), band, bands);
    return (Range){LESSER(whole.first + units.first * unit, whole.end),
                   LESSER(whole.first + units.end * unit, whole.end)};
}

// The source with its padding written out, all images one under the other.
static inline int padded_width(const Sweep *sweep) {
    return (sweep->width - 1) * sweep->source_step + sweep->window;
}

static inline int padded_height(const Sweep *sweep) {
    return (sweep->height - 1) * sweep->source_step + sweep->window;
}

// Where the windows of a line of the grid start in it.
static inline size_t padded_line(const Sweep *sweep, size_t line) {
    return line / sweep->height * padded_height(sweep) + line % sweep->height * sweep->source_step;
}

static inline Range padded_lines(const Sweep *sweep, Range lines) {
    return (Range){padded_line(sweep, lines.first), padded_line(sweep, lines.end - 1) + sweep->window};
}

// The most that this many lines of the grid can read, wherever they start.
static inline size_t most_padded_lines(const Sweep *sweep, size_t lines) {
    return lines * sweep->source_step + (DIVIDE_UP(lines, sweep->height) + 1) * sweep->window;
}

// Pulls memory into the second-level cache a little at each turn, so that it arrives while the multipliers work.
typedef struct {
    const char *at, *end;
    size_t share; // bytes a turn
} Prefetcher;

// For the part of `view` that lies under some lines of the grid. The gaps in a narrow slice would cost too much.
static inline Prefetcher prefetcher_of(const Sweep *sweep, const View *view, Range lines, size_t turns) {
    Shape shape = view->shape;
    if (lines.first >= lines.end || turns == 0 || view->stride > 2 * shape.channels)
        return (Prefetcher){0};
    size_t first = lines.first * shape.height / sweep->height * shape.width;
    size_t end = (lines.end * shape.height / sweep->height + sweep->window / 2) * shape.width;
    Prefetcher prefetcher = {view_row(view, LESSER(first, shape_rows(shape))),
                             view_row(view, LESSER(end, shape_rows(shape))), 0};
    prefetcher.share = whole_lines(DIVIDE_UP((size_t)(prefetcher.end - prefetcher.at), turns));
    return prefetcher;
}

FORMULA void prefetch_turn(Prefetcher *prefetcher) {
    if (prefetcher->at >= prefetcher->end)
        return;
    for (size_t offset = 0; offset < prefetcher->share; offset += CACHE_LINE)
        __builtin_prefetch(prefetcher->at + offset, 0, 2);
    prefetcher->at += prefetcher->share;
}
