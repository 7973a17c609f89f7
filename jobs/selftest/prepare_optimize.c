// Operands for one optimiser step, from the middle of a run.
#include "base/memory.h"
#include "jobs/selftest/cases.h"

#include <math.h>

static void add_stores(Trial *trial, const Case *entry) {
    static const char *const names[] = {"values",  "gradients", "accumulated", "velocity",
                                        "squares", "average",   "penalty"};
    _Static_assert(COUNT_OF(names) == STORE_COUNT, "each store has a name");
    Context *context = &trial->context;
    size_t channels = ROUND_UP(entry->shape.channels, PARAMETER_ALIGNMENT);
    context->group_ends[GROUP_WEIGHTS] = shape_rows(entry->shape) * channels;
    context->group_ends[GROUP_GAMMAS] = context->group_ends[GROUP_WEIGHTS] + channels;
    context->group_ends[GROUP_BIASES] = context->group_ends[GROUP_GAMMAS] + channels + PARAMETER_ALIGNMENT;
    context->value_count = context->group_ends[GROUP_BIASES] + 2 * channels;
    for (Store store = 0; store < STORE_COUNT; store++) {
        if (store == STORE_SQUARES && !(entry->options & WITH_ADAMW))
            continue;
        bool positive = store == STORE_SQUARES || store == STORE_PENALTY;
        float *values = context->stores[store] = trial_memory(trial, context->value_count * sizeof(float));
        trial_fill(trial, values, context->value_count, TYPE_F32, positive ? 0.01 : -1, 1);
        // Like the gaps between parameters, which must stay zero.
        for (int group = 0; group < TRAINED_GROUPS; group++)
            values[context->group_ends[group] - 1] = store == STORE_PENALTY ? 1 : 0;
        if (store != STORE_GRADIENTS && store != STORE_PENALTY)
            trial_check(trial, names[store], view_of_array(values, context->value_count, TYPE_F32));
    }
}

// Every rate is large, so that leaving out any term moves the result by far more than the tolerance.
void prepare_optimize(Trial *trial, const Case *entry) {
    Context *context = &trial->context;
    unsigned options = entry->options;
    add_stores(trial, entry);
    StepSettings *step = trial_input_bytes(trial, sizeof *step);
    *step = (StepSettings){
        .restart = !(options & ACCUMULATING),
        .apply = !(options & NOT_APPLIED),
        .optimizer = options & WITH_ADAMW ? OPTIMIZER_ADAMW : OPTIMIZER_SGD,
        .rates = {0.1f, 0.2f, 0.4f},
        .momentum = 0.9f,
        .second_momentum = 0.95f,
        .corrections = {0.4f, 0.2f},
        .decay = 0.05f,
        .clip = options & CLIPPED ? 2 : 1e6f,
        .sparsity = options & SPARSE ? 0.3f : 0,
        .average_decay = 0.75f,
    };

    Totals *totals = context->totals = trial_memory(trial, sizeof *totals);
    *totals = (Totals){{1, 2, 3}, .batches = 4, .skipped_steps = 1, .loss_scale = 1, .good_steps = entry->count};
    trial_check(trial, "the gradient's norm", view_of_array(&totals->gradient_norm, 1, TYPE_F32));
    if (options & LOSS_SCALED) {
        totals->loss_scale = 4;
        totals->scale_patience = 10;
    }
    if (options & NOT_FINITE)
        context->stores[STORE_GRADIENTS][context->group_ends[GROUP_BIASES] - 2] =
            options & LOSS_SCALED ? INFINITY : NAN;
    // What a skipped step leaves behind must not outlive a restart.
    if (step->restart)
        context->stores[STORE_ACCUMULATED][0] = NAN;
}
