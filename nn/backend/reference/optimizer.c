#include "nn/backend/reference/reference.h"

// Returns the norm of the accumulated gradient.
static double accumulate(const Context *context, bool restart) {
    float *accumulated = context->stores[STORE_ACCUMULATED];
    double squares = 0;
    for (size_t i = 0; i < context->group_ends[TRAINED_GROUPS - 1]; i++) {
        double gradient = (double)context->stores[STORE_GRADIENTS][i] / context->totals->loss_scale;
        accumulated[i] = (float)(restart ? gradient : accumulated[i] + gradient);
        squares += (double)accumulated[i] * accumulated[i];
    }
    return sqrt(squares);
}

// Whether to take the step.
static bool record_step(Totals *totals, double norm) {
    totals->gradient_norm = (float)norm;
    if (!isfinite(totals->gradient_norm)) {
        totals->skipped_steps++;
        totals->good_steps = 0;
        if (totals->scale_patience)
            totals->loss_scale /= 2;
        return false;
    }
    totals->good_steps++;
    if (totals->scale_patience && totals->good_steps % totals->scale_patience == 0)
        totals->loss_scale *= 2;
    return true;
}

// These two return the direction that the rate multiplies.
static double nesterov(const StepSettings *step, double gradient, float *velocity) {
    double moved = (double)step->momentum * *velocity + gradient;
    *velocity = (float)moved;
    return gradient + step->momentum * moved;
}

static double adam(const StepSettings *step, double gradient, float *velocity, float *square) {
    double first = gradient + step->momentum * (*velocity - gradient);
    double second = gradient * gradient + step->second_momentum * (*square - gradient * gradient);
    *velocity = (float)first;
    *square = (float)second;
    return first / step->corrections[0] / (sqrt(second / step->corrections[1]) + 1e-8);
}

static void update(float *const *stores, const StepSettings *step, Group group, size_t i, double clipping) {
    double value = stores[STORE_VALUES][i], gradient = clipping * stores[STORE_ACCUMULATED][i];
    double decay = group == GROUP_WEIGHTS ? step->decay * value : 0;
    if (group != GROUP_WEIGHTS && value != 0)
        gradient += (double)step->sparsity * stores[STORE_PENALTY][i] * copysign(1, value);
    double direction = step->optimizer == OPTIMIZER_SGD
                           ? nesterov(step, gradient + decay, &stores[STORE_VELOCITY][i])
                           : decay + adam(step, gradient, &stores[STORE_VELOCITY][i], &stores[STORE_SQUARES][i]);
    stores[STORE_VALUES][i] = (float)(value - step->rates[group] * direction);
}

void reference_optimize(const Context *context, const Call *call) {
    const StepSettings *step = call->inputs[0].data;
    double norm = accumulate(context, step->restart);
    if (!step->apply || !record_step(context->totals, norm))
        return;
    double clipping = fmin(1, step->clip / (norm + 1e-6)), kept = step->average_decay;
    for (Group group = 0; group < TRAINED_GROUPS; group++)
        for (size_t i = group ? context->group_ends[group - 1] : 0; i < context->group_ends[group]; i++)
            update(context->stores, step, group, i, clipping);
    float *average = context->stores[STORE_AVERAGE];
    for (size_t i = 0; i < context->value_count; i++)
        average[i] = (float)(kept * average[i] + (1 - kept) * context->stores[STORE_VALUES][i]);
}
