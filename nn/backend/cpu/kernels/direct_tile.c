// The inner loops of the direct convolution: one panel of filters over a band, a tile of sums at a time.
#include "nn/backend/cpu/kernels/direct_plan.h"
#include "nn/backend/cpu/kernels/ending.h"

// The constants that one copy of the loops is compiled for.
typedef struct {
    Type type;
    bool dot; // u8 is multiplied by VNNI's one instruction
    int vectors;
} Form;

// Counting up to zero from the lines' ends saves the one register that twelve pointers leave no room for.
FORMULA void multiply_tile(Form form, const Panel *panel, size_t first, Real *sums) {
    int vectors = form.vectors, points = tile_points(vectors);
    const Real *weights = (const Real *)panel->weights;
    for (int line = 0; line < panel->lines; line++) {
        const char *ends[MOST_POINTS];
        UNROLLED (point, points)
            ends[point] = panel->sources[first + point] + (panel->start + line * panel->line_step + panel->line_length);
        ptrdiff_t at = -(ptrdiff_t)panel->line_length;
        do {
            Real filters[MOST_VECTORS];
            UNROLLED (vector, vectors)
                filters[vector] = weights[vector];
            weights += vectors;
            UNROLLED (point, points) {
                Real word = broadcast_word(ends[point] + at);
                UNROLLED (vector, vectors) {
                    Real *sum = &sums[point * vectors + vector];
                    *sum = form.type == TYPE_U8 ? multiply_add_bytes(form.dot, *sum, filters[vector], word)
                                                : multiply_add(form.type, *sum, filters[vector], word);
                }
            }
            at += WORD;
        } while (at);
    }
}

// Two vectors, rounded and saturated.
FORMULA void store_byte_pair(char *target, Real low, Real high) {
#if LANES == 16
    __m512i words = _mm512_packs_epi32(_mm512_cvtps_epi32(low), _mm512_cvtps_epi32(high));
    __m512i bytes =
        _mm512_permutexvar_epi32((__m512i)(Integers){0, 4, 8, 12, 1, 5, 9, 13}, _mm512_packus_epi16(words, words));
    memcpy(target, &bytes, 2 * (size_t)LANES);
#elif LANES == 8
    __m256i words = _mm256_packs_epi32(_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(high));
    __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words, words), (__m256i)(Integers){0, 4, 1, 5});
    memcpy(target, &bytes, 2 * (size_t)LANES);
#else
    store_ended(TYPE_U8, target, 0, LANES, low);
    store_ended(TYPE_U8, target, LANES, LANES, high);
#endif
}

// Only the last vector may have fewer than LANES channels: `last` of them.
FORMULA void store_point(Form form, int last, char *target, const Real *sums) {
    int pairs = form.type == TYPE_F32 ? 0 : (form.vectors - (last < LANES)) / 2;
    UNROLLED (vector, form.vectors)
        if (vector >= 2 * pairs)
            store_ended(form.type, target, (size_t)vector * LANES, vector + 1 < form.vectors ? LANES : last,
                        sums[vector]);
        else if (vector % 2 && form.type == TYPE_U8)
            store_byte_pair(target + (size_t)(vector - 1) * LANES, sums[vector - 1], sums[vector]);
        else if (vector % 2)
            real_store(TYPE_F32, target, (size_t)(vector / 2) * LANES, LANES, words_of(sums[vector - 1], sums[vector]));
}

// The points that fill up the last tile take the last real one's.
FORMULA size_t residual_row(const Panel *panel, size_t point) {
    return panel->first_point + LESSER(point, panel->count - 1);
}

// The usual ending, in registers: SiLU, leaky or nothing, with every tensor of one type, and any residual in whole
// vectors.
FORMULA void end_tile(Form form, Activation activation, int last, const Panel *panel, const Ending *endings,
                      size_t first, Real *sums) {
    int vectors = form.vectors, points = tile_points(vectors);
    bool scaled = form.type == TYPE_U8;
    size_t offset = panel->first_channel * type_size(form.type);
    if (activation == ACTIVATION_SILU)
        UNROLLED (i, points * vectors)
            sums[i] = end_sum(&endings[i % vectors], scaled, ACTIVATION_SILU, form.type, sums[i]);
    else if (activation == ACTIVATION_LEAKY)
        UNROLLED (i, points * vectors)
            sums[i] = end_sum(&endings[i % vectors], scaled, ACTIVATION_LEAKY, form.type, sums[i]);
    else
        UNROLLED (i, points * vectors)
            sums[i] = end_sum(&endings[i % vectors], scaled, ACTIVATION_LINEAR, form.type, sums[i]);
    if (panel->residual) {
        const char *residuals = (const char *)panel->residual->data + offset;
        size_t step = panel->residual->stride * type_size(form.type);
        UNROLLED (i, points * vectors) {
            const char *row = residuals + residual_row(panel, first + i / vectors) * step;
            sums[i] = add_residual(&endings[i % vectors], scaled, sums[i],
                                   real_load(form.type, row, (size_t)(i % vectors) * LANES, LANES));
        }
    }
    if (last >= LANES)
        UNROLLED (point, points)
            store_point(form, LANES, panel->targets[first + point] + offset, sums + (ptrdiff_t)point * vectors);
    else
        UNROLLED (point, points)
            store_point(form, last, panel->targets[first + point] + offset, sums + (ptrdiff_t)point * vectors);
}

static __attribute__((noinline)) void end_any_tile(const Panel *panel, const Ending *endings, size_t first,
                                                   const Real *sums) {
    for (size_t point = first; point < first + tile_points(panel->vectors); point++)
        for (int vector = 0; vector < panel->vectors; vector++)
            end_vector(panel->call, &endings[vector], *sums++, residual_row(panel, point),
                       panel->first_channel + vector * LANES, panel->targets[point]);
}

FORMULA void run_tiles(Form form, const Panel *shared) {
    const Panel own = *shared, *panel = &own; // so that no store can be taken to change it
    const Call *call = panel->call;
    Type type = form.type;
    int vectors = form.vectors, points = tile_points(vectors);
    int last = call->outputs[0].shape.channels - panel->first_channel - (vectors - 1) * LANES;
    Activation activation = call->kind == OP_CONV ? call->attributes.activation : ACTIVATION_LINEAR;
    bool usual = call->outputs[0].type == type &&
                 (!panel->residual || (panel->residual->type == type && last >= LANES)) &&
                 (activation == ACTIVATION_SILU || activation == ACTIVATION_LEAKY || activation == ACTIVATION_LINEAR);
    size_t offset = panel->first_channel * type_size(call->outputs[0].type);
    Ending endings[MOST_VECTORS];
    UNROLLED (vector, vectors)
        endings[vector] = ending_of(call, panel->first_channel + vector * LANES);
    for (size_t first = 0; first < panel->count; first += points) {
        Real sums[TILE_SUMS], spilled[TILE_SUMS];
        prefetch_turn(panel->prefetcher);
        UNROLLED (i, points * vectors) {
            sums[i] = real_of(0);
            if (i % vectors % values_in_word(type) == 0)
                __builtin_prefetch(
                    panel->targets[first + i / vectors] + offset + (size_t)(i % vectors) * LANES * type_size(type), 1);
        }
        multiply_tile(form, panel, first, sums);
        if (type == TYPE_U8)
            UNROLLED (i, points * vectors)
                sums[i] = real_from_integers((Integers)sums[i]);
        if (!usual) {
            UNROLLED (i, points * vectors)
                spilled[i] = sums[i];
            end_any_tile(shared, endings, first, spilled);
        } else {
            end_tile(form, activation, last, panel, endings, first, sums);
        }
    }
}

FORMULA void run_panel_as(Type type, bool dot, const Panel *panel) {
    if (panel->vectors == 1)
        run_tiles((Form){type, dot, 1}, panel);
    else if (panel->vectors == 2 || MOST_VECTORS == 2)
        run_tiles((Form){type, dot, 2}, panel);
    else if (panel->vectors == 3)
        run_tiles((Form){type, dot, 3}, panel);
    else
        run_tiles((Form){type, dot, 4}, panel);
}

void KERNEL(direct_panel)(const Workspace *work, const Panel *panel) {
    Type type = panel->call->inputs[0].type;
    if (DIRECT_TAKES_BF16 && type == TYPE_BF16)
        run_panel_as(TYPE_BF16, false, panel);
    else if (DIRECT_TAKES_U8 && type == TYPE_U8 && (DIRECT_TAKES_BF16 || work->byte_dot))
        run_panel_as(TYPE_U8, true, panel);
    else if (DIRECT_TAKES_U8 && type == TYPE_U8)
        run_panel_as(TYPE_U8, false, panel);
    else
        run_panel_as(TYPE_F32, false, panel);
}
