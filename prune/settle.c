#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "prune/prune.h"

// Most cuts then pass their timing at the first try.
static const double SPEEDUP_MARGIN = 0.04;

bool prune_can_reach(const Model *model, const Goal *goal, Error *error) {
    float *scores = NEW(float, model->graph.value_count);
    bool *selected = prune_select(model, scores, goal, 1, WIDTH_MULTIPLE, error), ok = selected != NULL;
    free(scores);
    free(selected);
    return ok;
}

static bool find_latencies(Device *device, Type precision, const Model *model, const char *path, Latencies *latencies,
                           Error *error) {
    if (!path || !file_exists(path))
        return latencies_measure(device, precision, model, latencies, error) &&
               (!path || latencies_write(latencies, path, error));
    if (!latencies_read(path, model, latencies, error))
        return false;
    if (!latencies_are_of(latencies, device, precision))
        log_note("the speedup is for %s, so it is forecast here and not timed", latencies->device);
    return true;
}

bool prune_settle_goal(Goal *goal, Device *device, Type precision, const Model *model, const char *path,
                       Latencies *latencies, Error *error) {
    if (!goal_check(goal, error) ||
        (goal->kind == GOAL_SPEEDUP && !find_latencies(device, precision, model, path, latencies, error)))
        return false;
    goal->latencies = latencies;
    goal->margin = SPEEDUP_MARGIN;
    goal->reference = goal_cost(goal, &model->graph);
    return prune_can_reach(model, goal, error);
}
