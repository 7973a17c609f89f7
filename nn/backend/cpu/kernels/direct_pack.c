// Lays out the weights of a direct convolution in the order in which its tiles read them.
#include "nn/backend/cpu/kernels/direct_plan.h"

// The words of up to `count` consecutive weights.
FORMULA Real load_words(Type type, const float *weights, int count) {
    if (type == TYPE_U8) {
        Bytes bytes[WORD] = {0};
        for (int i = 0; i < WORD && i * LANES < count; i++)
            bytes[i] = __builtin_convertvector(
                integers_from_real(floats_load(weights + (ptrdiff_t)i * LANES, count - i * LANES)), Bytes);
        return floats_load((const float *)bytes, LANES);
    }
    Real low = floats_load(weights, count);
    return type == TYPE_F32 ? low
                            : words_of(low, count > LANES ? floats_load(weights + LANES, count - LANES) : real_of(0));
}

// A filter's inputs are consecutive in the parameter, and lie down a column of the panel.
static void pack_forward(const DirectPlan *plan, const float *weights, int first, int width, float *packed) {
    const Sweep *sweep = &plan->sweep;
    int inputs = sweep->source.shape.channels, per_word = values_in_word(sweep->source.type);
    for (int word = 0; word < plan->words; word += LANES)
        for (int column = 0, count = plan->words - word; column < width; column++) {
            float words[LANES] = {0}, *target = packed + (size_t)word * width + column;
            if (first + column < sweep->target.shape.channels) {
                const float *source = weights + (first + column) * sweep_filter_size(sweep) + (size_t)word * per_word;
                floats_store(words, LANES, load_words(sweep->source.type, source, inputs - word * per_word));
            }
            UNROLLED (i, LANES)
                if (i < count)
                    memcpy(target + (size_t)i * width, &words[i], WORD);
        }
}

static void pack_backward(const DirectPlan *plan, const float *weights, int first, int width, float *packed) {
    const Sweep *sweep = &plan->sweep;
    int per_word = values_in_word(sweep->source.type), filters = sweep->source.shape.channels;
    size_t filter_size = sweep_filter_size(sweep);
    for (int filter = 0; filter < filters; filter += per_word, weights += per_word * filter_size)
        for (int input = first; input < first + width; input += LANES, packed += LANES) {
            int count = sweep->target.shape.channels - input;
            Real words = floats_load(weights + input, count);
            if (per_word == 2) {
                Real next = filter + 1 < filters ? floats_load(weights + filter_size + input, count) : real_of(0);
                words = pair_up(real_to_bf16(words), real_to_bf16(next));
            }
            floats_store(packed, LANES, words);
        }
}

static void pack_blank_line(const DirectPlan *plan, uint8_t *line) {
    const float *zeros = plan->plan.call->parameters[CONV_ZEROS];
    size_t pixel_size = (size_t)plan->words * WORD;
    memset(line, 0, padded_width(&plan->sweep) * pixel_size);
    for (int x = 0; zeros && x < padded_width(&plan->sweep); x++)
        for (int channel = 0; channel < plan->sweep.source.shape.channels; channel++)
            line[x * pixel_size + channel] = (uint8_t)zeros[channel];
}

bool KERNEL(direct_pack)(const Plan *base, const Workspace *work, void *packed) {
    (void)work;
    const DirectPlan *plan = (const DirectPlan *)base;
    const Sweep *sweep = &plan->sweep;
    if (!plan->in_place)
        pack_blank_line(plan, (uint8_t *)packed + packed_blank_offset(plan));
#pragma omp parallel
    for (int phase = 0; phase < sweep->phases * sweep->phases; phase++) {
        TapRun rows = sweep_taps(sweep, phase / sweep->phases), columns = sweep_taps(sweep, phase % sweep->phases);
#pragma omp for collapse(2) nowait
        for (int panel = 0; panel < plan->panels; panel++)
            for (int tap = 0; tap < rows.count * columns.count; tap++) {
                Range vectors = range_part(plan->vectors, panel, plan->panels);
                int width = (int)(vectors.end - vectors.first) * LANES;
                const float *weights = base->call->parameters[CONV_WEIGHT] +
                                       sweep_weight(sweep, rows, columns, tap / columns.count, tap % columns.count);
                float *target = (float *)((char *)packed + packed_offset(plan, phase, vectors.first));
                (sweep->backward ? pack_backward : pack_forward)(plan, weights, (int)vectors.first * LANES, width,
                                                                 target + (size_t)tap * plan->words * width);
            }
    }
    return true;
}
