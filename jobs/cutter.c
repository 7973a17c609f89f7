#include "jobs/cutter.h"

#include "base/log.h"
#include "base/memory.h"
#include "prune/stopwatch.h"
#include "train/taylor.h"

#include <math.h>

enum { MOST_TRIES = 6 };
// Timings of one model differ by about this much from run to run.
static const double TIMING_NOISE = 0.02;

// NULL unless channels that are switched off are enough. They cost nothing, so they need not land on a multiple.
static bool *select_idle(const Cutter *cutter, const Model *model, const Goal *goal) {
    float *scores = scores_of_gamma(model);
    bool *selected = NULL;
    for (int attempt = 0; !selected && attempt < 2; attempt++) {
        Error ignored;
        selected = prune_select(model, scores, goal, 1, attempt ? 1 : cutter->multiple, &ignored);
        if (selected && prune_largest_gamma(model, selected) > LIVE_GAMMA) {
            free(selected);
            selected = NULL;
        }
    }
    free(scores);
    return selected;
}

// `*scores` keeps them for another try on the same model.
static bool *choose(const Cutter *cutter, const Model *model, const Goal *goal, float **scores, Error *error) {
    ScoreKind kind = cutter->score;
    bool *selected = kind == SCORE_AUTO ? select_idle(cutter, model, goal) : NULL;
    if (selected)
        return selected;
    if (kind == SCORE_AUTO)
        kind = cutter->training ? SCORE_TAYLOR : SCORE_SHARE;
    if (!*scores && kind == SCORE_TAYLOR)
        *scores = taylor_scores(cutter->device, cutter->precision, model, cutter->training, cutter->seed, error);
    else if (!*scores && kind == SCORE_SHARE)
        *scores = scores_of_share(model);
    else if (!*scores)
        *scores = kind == SCORE_GAMMA ? scores_of_gamma(model) : scores_of_magnitude(model);
    return *scores ? prune_select(model, *scores, goal, 1, cutter->multiple, error) : NULL;
}

// Takes over `selected`, which is NULL if choosing failed.
static Model *finish(Cutter *cutter, const Model *model, bool *selected, Error *error) {
    if (!selected)
        return NULL;
    cutter->largest_gamma = fmaxf(cutter->largest_gamma, prune_largest_gamma(model, selected));
    Model *cut = cutter->training ? prune_cut_calibrated(cutter->device, cutter->precision, model, selected,
                                                         cutter->training, cutter->seed, error)
                                  : prune_cut(model, selected, error);
    free(selected);
    return cut;
}

Model *cutter_cut(Cutter *cutter, const Model *model, const Goal *goal, Error *error) {
    float *scores = NULL;
    bool *selected = choose(cutter, model, goal, &scores, error);
    free(scores);
    return finish(cutter, model, selected, error);
}

static bool time_speedup(const Cutter *cutter, const Model *dense, const Model *model, const bool *selected,
                         double *speedup, Error *error) {
    Model *cut = prune_cut_trial(model, selected, error);
    double times[2] = {1, 1};
    bool ok =
        cut && stopwatch_compare(cutter->device, cutter->precision, (const Model *[]){dense, cut}, 2, times, error);
    *speedup = times[0] / times[1];
    model_free(cut);
    return ok;
}

Model *cutter_reach(Cutter *cutter, const Model *dense, const Model *model, const Goal *goal, Error *error) {
    if (goal->kind != GOAL_SPEEDUP || goal->value == 1 ||
        !latencies_are_of(goal->latencies, cutter->device, cutter->precision))
        return cutter_cut(cutter, model, goal, error);
    float *scores = NULL;
    Goal raised = *goal;
    bool *selected = choose(cutter, model, goal, &scores, error);
    for (int tries = 1; selected; tries++) {
        double speedup, wanted = goal->value * (1 + TIMING_NOISE);
        if (!time_speedup(cutter, dense, model, selected, &speedup, error)) {
            free(selected);
            selected = NULL;
            break;
        }
        if (speedup >= wanted)
            break;
        raised.margin = (1 + raised.margin) * fmin(wanted / speedup + TIMING_NOISE / 2, 1.15) - 1;
        Error ignored;
        bool *deeper = tries < MOST_TRIES ? choose(cutter, model, &raised, &scores, &ignored) : NULL;
        if (!deeper) {
            if (speedup < goal->value)
                log_warning("the cut model is only %.2f times as fast here, not %g", speedup, goal->value);
            break;
        }
        log_note("that cut is %.2f times as fast, so a little more goes", speedup);
        free(selected);
        selected = deeper;
    }
    free(scores);
    return finish(cutter, model, selected, error);
}
