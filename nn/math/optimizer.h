// OP_OPTIMIZE, in three parts:
// 1. Over the trained groups, accumulated = (restart ? 0 : accumulated) + gradient / loss_scale. Without `apply`,
//    that is all.
// 2. optimizer_judge, once, with the sum of the squares of the accumulated gradient. If it gives 0, that is all.
// 3. optimizer_update on each trained value, and optimizer_average on every value.
#pragma once
#include "nn/math/real.h"
#include "nn/math/settings.h"

#include <float.h>
#include <math.h>

// The factor that clips the gradient, or 0 to skip the step.
FORMULA float optimizer_judge(const StepSettings *step, double sum_of_squares, Totals *totals) {
    float norm = (float)sqrt(sum_of_squares);
    bool finite = norm <= FLT_MAX;
    totals->gradient_norm = norm;
    totals->skipped_steps += !finite;
    totals->good_steps = finite ? totals->good_steps + 1 : 0;
    if (totals->scale_patience && !finite)
        totals->loss_scale *= 0.5f;
    else if (totals->scale_patience && totals->good_steps % totals->scale_patience == 0)
        totals->loss_scale *= 2;
    return finite ? fminf(1, step->clip / (norm + 1e-6f)) : 0;
}

// Returns the new value. `gradient` is clipped; `penalty` is 0 for weights; `square` serves only AdamW.
FORMULA Real optimizer_update(const StepSettings *step, Group group, Real value, Real gradient, Real penalty,
                              Real *velocity, Real *square) {
    float rate = step->rates[group], decay = group == GROUP_WEIGHTS ? step->decay : 0;
    Real zero = real_of(0), push = step->sparsity * penalty;
    gradient += real_if_above(value, zero, push, real_if_above(zero, value, -push, zero));
    if (step->optimizer == OPTIMIZER_SGD) {
        gradient += decay * value;
        *velocity = step->momentum * *velocity + gradient;
        return value - rate * (gradient + step->momentum * *velocity);
    }
    *velocity = step->momentum * *velocity + (1 - step->momentum) * gradient;
    *square = step->second_momentum * *square + (1 - step->second_momentum) * gradient * gradient;
    Real spread = real_sqrt(*square * (1 / step->corrections[1])) + 1e-8f;
    return value * (1 - rate * decay) - rate / step->corrections[0] * *velocity / spread;
}

// In this form, a value that never changes is also its own average, exactly.
FORMULA Real optimizer_average(const StepSettings *step, Real average, Real value) {
    return average + (1 - step->average_decay) * (value - average);
}
