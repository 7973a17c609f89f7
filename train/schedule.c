#include "train/schedule.h"

#include <math.h>

Schedule schedule_start(const Recipe *recipe, int batches) {
    return (Schedule){.recipe = recipe, .batches = batches, .last_step = -1};
}

static double between(double from, double to, double share) {
    return from + (to - from) * share;
}

static double epoch_rate(const Recipe *recipe, long epoch) {
    double done = (double)epoch / recipe->epochs;
    if (recipe->curve == CURVE_COSINE)
        done = (1 - cos(M_PI * done)) / 2;
    return recipe->rate * between(1, recipe->final_rate, done);
}

// From 0 to 1 over the warm-up.
static double warmth(const Schedule *schedule) {
    const Recipe *recipe = schedule->recipe;
    double length = fmax(rint((double)recipe->warmup_epochs * schedule->batches), recipe->warmup_batches);
    return length > 0 ? fmin((double)schedule->position / length, 1) : 1;
}

static double batches_a_step(const Recipe *recipe, double warm) {
    return fmax(rint(between(1, (double)recipe->nominal_batch / recipe->batch, warm)), 1);
}

StepSettings schedule_next(Schedule *schedule) {
    const Recipe *recipe = schedule->recipe;
    long position = schedule->position, index = position % schedule->batches;
    double warm = warmth(schedule), rate = epoch_rate(recipe, position / schedule->batches);
    bool sgd = recipe->optimizer == OPTIMIZER_SGD;
    StepSettings step = {
        // An epoch starts clean, so a checkpoint need not hold a half-summed gradient.
        .restart = index == 0 || schedule->last_step == position - 1,
        .apply = (double)(position - schedule->last_step) >= fmin(batches_a_step(recipe, warm), schedule->batches),
        .optimizer = recipe->optimizer,
        .rates = {[GROUP_WEIGHTS] = (float)(rate * warm),
                  [GROUP_GAMMAS] = (float)(rate * warm),
                  [GROUP_BIASES] = (float)between(recipe->warmup_bias_rate, rate, warm)},
        .momentum = sgd ? (float)between(recipe->warmup_momentum, recipe->momentum, warm) : recipe->momentum,
        .second_momentum = recipe->second_momentum,
        // The loss is a sum over images, and `decay` is stated for 64 of them.
        .decay = (float)(recipe->decay * batches_a_step(recipe, 1) * recipe->batch / 64),
        .clip = recipe->clip,
    };
    double steps = (double)schedule->steps + 1;
    step.corrections[0] = (float)(1 - pow(recipe->momentum, steps));
    step.corrections[1] = (float)(1 - pow(recipe->second_momentum, steps));
    double ramp = 1 - fmin(exp(-steps / recipe->average_ramp), 1 / fmax(recipe->average_share * steps, 1));
    step.average_decay = (float)(recipe->average_decay * ramp);
    if (step.apply) {
        schedule->last_step = position;
        schedule->steps++;
    }
    schedule->position++;
    return step;
}

double schedule_advance(Schedule *schedule, int epoch) {
    double travel = 0;
    while (schedule->position < (long)epoch * schedule->batches) {
        StepSettings step = schedule_next(schedule);
        if (step.apply)
            travel += step.rates[GROUP_GAMMAS] / (step.optimizer == OPTIMIZER_SGD ? 1 - step.momentum : 1);
    }
    return travel;
}

double schedule_travel(Schedule schedule, int epoch) {
    return schedule_advance(&schedule, epoch);
}

Augmentation schedule_augmentation(const Recipe *recipe, int epoch) {
    Augmentation augmentation = recipe->augmentation;
    if (epoch >= recipe->epochs - lrint((double)recipe->plain_share * recipe->epochs))
        augmentation.mosaic = augmentation.mixup = 0;
    return augmentation;
}

bool schedule_validates(const Recipe *recipe, int epoch) {
    return (recipe->epochs - 1 - epoch) % recipe->validate_every == 0;
}
