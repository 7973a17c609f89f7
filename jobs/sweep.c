#include "jobs/sweep.h"

#include "base/log.h"
#include "data/plot.h"

// Each cut goes on from the one before, so its scores are fresh.
bool sweep_run(Cutter *cutter, const Model *model, const Subset *validation, Sweep *sweep, Error *error) {
    EvaluatorOptions options = evaluator_defaults(model->size, cutter->precision);
    Goal goal = {.kind = GOAL_FLOPS};
    goal.reference = goal_cost(&goal, &model->graph);
    *sweep = (Sweep){0};
    for (int step = 0; step < SWEEP_STEPS; step++) {
        goal.value = 1 - 0.1 * step;
        Error ignored;
        if (!prune_can_reach(model, &goal, &ignored))
            break;
        Model *cut = step ? cutter_cut(cutter, sweep->variants[step - 1].model, &goal, error) : model_copy(model);
        Variant *variant = &sweep->variants[sweep->count++];
        if (!variant_set(variant, cut, cutter->device, validation, &options, error))
            return false;
        log_note("%3.0f%% of the FLOPs: mAP50 %.3f", 100 * goal.value, variant->scores.map50);
    }
    return variants_time(sweep->variants, sweep->count, cutter->device, cutter->precision, error);
}

bool sweep_plot(const Sweep *sweep, const char *path, Error *error) {
    float latency[SWEEP_STEPS], map50[SWEEP_STEPS], map50_95[SWEEP_STEPS];
    for (int i = 0; i < sweep->count; i++) {
        latency[i] = (float)sweep->variants[i].latency_ms;
        map50[i] = (float)sweep->variants[i].scores.map50;
        map50_95[i] = (float)sweep->variants[i].scores.map50_95;
    }
    Series series[] = {{.name = "mAP50", .mark = MARK_LINE, .x = latency, .y = map50, .count = sweep->count},
                       {.name = "mAP50-95", .mark = MARK_LINE, .x = latency, .y = map50_95, .count = sweep->count}};
    Plot plot = {.title = "Cuts before fine-tuning",
                 .x_label = "latency, ms",
                 .y_label = "mAP",
                 .series = series,
                 .series_count = 2};
    return plot_write(&plot, path, error);
}

void sweep_free(Sweep *sweep) {
    for (int i = 0; i < sweep->count; i++)
        variant_clear(&sweep->variants[i]);
}
