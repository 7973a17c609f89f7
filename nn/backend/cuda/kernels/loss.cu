// Matches are chained to their slots first. One thread then owns each slot, so no gradient is added atomically.
#include "nn/backend/cuda/kernels/levels.cuh"
#include "nn/math/loss.h"

// A candidate's number rises in the order in which the last one wins a slot. 0 ends a chain.
struct Chains {
    const TargetList *list;
    int *matches; // for each level
    int *first;   // for each image and slot
    int *next;    // for each candidate

    DEVICE const Target &target(int candidate) const {
        return ((const Target *)(list + 1))[(candidate - 1) % list->count];
    }
};

static DEVICE bool match_candidate(const Levels &levels, const LossSettings &settings, const Chains &chains,
                                   int candidate, int *level, int *anchor, Match *match) {
    int rest = (candidate - 1) / chains.list->count, anchors = levels.heads.anchor_count;
    *anchor = rest % anchors;
    *level = rest / anchors / NEIGHBOURS;
    return loss_match(&levels.heads, &settings, *level, levels.widths[*level], levels.heights[*level],
                      chains.target(candidate).box, *anchor, rest / anchors % NEIGHBOURS, match);
}

static __global__ void assign(const __grid_constant__ Levels levels, const __grid_constant__ LossSettings settings,
                              Chains chains, Totals *totals) {
    int count = levels.heads.level_count * NEIGHBOURS * levels.heads.anchor_count * chains.list->count;
    if (item_index() == 0)
        totals->batches++;
    for (int candidate = 1 + (int)item_index(); candidate <= count; candidate += (int)gridDim.x * THREADS) {
        int level, anchor;
        Match match;
        if (!match_candidate(levels, settings, chains, candidate, &level, &anchor, &match))
            continue;
        int slot = levels.starts[level] +
                   (match.row * levels.widths[level] + match.column) * levels.heads.anchor_count + anchor;
        chains.next[candidate] =
            atomicExch(&chains.first[(size_t)chains.target(candidate).image * levels.slots() + slot], candidate);
        atomicAdd(&chains.matches[level], 1);
    }
}

// Sums over a chain are doubles, so that its order, which varies, does not show.
template <typename T>
static DEVICE float score_boxes(const Levels &levels, const LossSettings &settings, const Chains &chains, int first,
                                const float *logits, float gain, T *gradient, float *object_target) {
    double loss = 0, sums[4] = {};
    for (int candidate = first, last = 0; candidate; candidate = chains.next[candidate]) {
        int level, anchor;
        Match match;
        match_candidate(levels, settings, chains, candidate, &level, &anchor, &match);
        float slopes[4], ciou = loss_ciou(logits, &match, slopes);
        loss += 1 - ciou;
        for (int field = 0; field < 4; field++)
            sums[field] -= slopes[field];
        if (candidate > last) {
            last = candidate;
            *object_target = loss_object_target(ciou);
        }
    }
    for (int field = 0; field < 4; field++)
        gradient[field] = (T)(gain * (float)sums[field]);
    return (float)loss;
}

// Cross-entropy is linear in its target, so a slot's matches count as one with their mean target.
template <typename T>
static DEVICE float score_classes(int class_count, const Chains &chains, int first, const float *logits, float gain,
                                  T *gradient) {
    float loss = 0;
    for (int index = 0; index < class_count; index++) {
        float matches = 0, hits = 0, slope;
        for (int candidate = first; candidate; candidate = chains.next[candidate]) {
            matches += 1;
            hits += chains.target(candidate).class_index == index ? 1.0f : 0.0f;
        }
        loss += matches * loss_cross_entropy(logits[index], hits / matches, &slope);
        gradient[index] = (T)(gain * matches * slope);
    }
    return loss;
}

template <typename T> struct Gradients { Rows<T> levels[MOST_LEVELS]; };

// The gradients start as zeros.
template <typename T>
static __global__ void score(const __grid_constant__ Levels levels, const __grid_constant__ LossSettings settings,
                             Chains chains, const __grid_constant__ Gradients<T> gradients, int whole_batch,
                             Totals *totals) {
    float losses[LOSS_TERMS] = {}, scale = (float)whole_batch * totals->loss_scale;
    int slots = levels.slots();
    for (int index = (int)item_index(); index < levels.batch * slots; index += (int)gridDim.x * THREADS) {
        Slot slot = slot_at(levels, index / slots, index % slots);
        size_t cells = (size_t)whole_batch * levels.heights[slot.level] * levels.widths[slot.level];
        auto weight = [&](int term) {
            return loss_weight(&levels.heads, &settings, slot.level, term, chains.matches[slot.level], cells);
        };
        T *gradient = gradients.levels[slot.level].at(slot.row, slot.channel);
        float object_target = 0, slope;
        if (int first = chains.first[index]) {
            float box = weight(TERM_BOX), classes = weight(TERM_CLASS);
            losses[TERM_BOX] +=
                box * score_boxes(levels, settings, chains, first, slot.logits, box * scale, gradient, &object_target);
            losses[TERM_CLASS] +=
                classes * score_classes(levels.heads.class_count, chains, first, slot.logits + BOX_FIELDS,
                                        classes * scale, gradient + BOX_FIELDS);
        }
        losses[TERM_OBJECT] +=
            weight(TERM_OBJECT) * loss_cross_entropy(slot.logits[FIELD_OBJECT], object_target, &slope);
        gradient[FIELD_OBJECT] = (T)(weight(TERM_OBJECT) * scale * slope);
    }
#pragma unroll
    for (int term = 0; term < LOSS_TERMS; term++)
        add_to_total(losses[term], &totals->losses[term]);
}

static void launch_loss(const Launch *launch, const Call *call) {
    const Context *context = launch->context;
    Levels levels = levels_of(context, call);
    int count = levels.heads.level_count, *zeroed = (int *)launch->zeroed;
    Chains chains = {(const TargetList *)call->inputs[count].data, zeroed, zeroed + MOST_LEVELS,
                     (int *)launch->scratch};
    for (int level = 0; level < count; level++) {
        View view = call->outputs[level];
        size_t size = type_size(view.type);
        if (view.stride == view.shape.channels)
            cudaMemsetAsync(view.data, 0, shape_count(view.shape) * size, launch->stream);
        else
            cudaMemset2DAsync(view.data, view.stride * size, 0, view.shape.channels * size, shape_rows(view.shape),
                              launch->stream);
    }
    start(launch, assign, dim3(2 * launch->processors), THREADS, levels, context->loss, chains, context->totals);
    if (context->sharing.team)
        launch_sum(launch, chains.matches, count, SUM_INTEGERS);
    with_type(call->outputs[0].type, [&](auto value) {
        using T = decltype(value);
        Gradients<T> gradients = {};
        for (int level = 0; level < count; level++)
            gradients.levels[level] = rows_of<T>(call->outputs[level]);
        dim3 blocks = blocks_for((size_t)levels.batch * levels.slots());
        start(launch, score<T>, dim3(LESSER(blocks.x, 16U * launch->processors)), THREADS, levels, context->loss,
              chains, gradients, whole_shape(context, call->inputs[0].shape).batch, context->totals);
    });
}

static Needs loss_needs(const Context *context, const Call *call) {
    Levels levels = levels_of(context, call);
    size_t targets = shape_count(call->inputs[levels.heads.level_count].shape) / sizeof(Target);
    size_t candidates = targets * levels.heads.level_count * NEIGHBOURS * levels.heads.anchor_count;
    return {sizeof(int) * (MOST_LEVELS + (size_t)levels.batch * levels.slots()), sizeof(int) * (1 + candidates)};
}

const Kernel kernel_loss = {launch_loss, loss_needs};
