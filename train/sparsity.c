#include "train/sparsity.h"

#include "base/log.h"
#include "base/memory.h"
#include "prune/prune.h"
#include "prune/scores.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Shares of the pushing epochs: channels are chosen during the first, each falls over about the second, and all are due
// at zero after the third. The rest lets the other channels adapt.
static const double CHOOSING = 0.33, FALLING = 0.15, ARRIVAL = 0.55;
enum { MOST_SCORED_BATCHES = 32 };
// Momentum takes a while to build up, and the loss pulls back.
static const double MARGIN = 1.25;
// Holds a value at zero: several times the loss's usual gradient on a gamma.
static const float HOLD = 0.1f;

Sparsity sparsity_create(const Model *model, const Goal *goal) {
    size_t count = model->graph.value_count;
    return (Sparsity){.goal = *goal,
                      .model = model_copy(model),
                      .penalty = NEW(float, count),
                      .scores = NEW(float, count),
                      .scratch = NEW(float, count)};
}

void sparsity_free(Sparsity *sparsity) {
    model_free(sparsity->model);
    free(sparsity->penalty);
    free(sparsity->scores);
    free(sparsity->scratch);
    *sparsity = (Sparsity){0};
}

int sparsity_first_sparse_epoch(const Recipe *recipe) {
    return recipe->sparsity == 0 ? 0 : recipe->epochs - GREATER(recipe->epochs / 10, 1);
}

float *sparsity_gammas(const Model *model, int *count) {
    float *gammas = NULL;
    *count = 0;
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[i];
        for (int channel = 0; parameter->role == ROLE_GAMMA && channel < parameter->shape.channels; channel++)
            APPEND(gammas, *count, fabsf(model->values[parameter->offset + channel]));
    }
    return gammas;
}

double sparsity_share(const Model *model) {
    int count, small = 0;
    float *gammas = sparsity_gammas(model, &count);
    for (int i = 0; i < count; i++)
        small += gammas[i] < 0.01f;
    free(gammas);
    return (double)small / GREATER(count, 1);
}

void sparsity_forecast(const Model *model, Schedule schedule) {
    const Recipe *recipe = schedule.recipe;
    if (recipe->sparsity <= 0 || recipe->optimizer != OPTIMIZER_SGD)
        return;
    int count;
    float *gammas = sparsity_gammas(model, &count);
    double mean = 0, travel = schedule_travel(schedule, recipe->epochs), shrinkage = recipe->sparsity * travel;
    for (int i = 0; i < count; i++)
        mean += (double)gammas[i] / count;
    free(gammas);
    log_note("lambda %g can shrink a gamma by %.3g over this run; their mean is %.3g", recipe->sparsity, shrinkage,
             mean);
    if (travel > 0 && (shrinkage < 0.3 * mean || shrinkage > 3 * mean))
        log_warning("that is likely to %s; try --sparsity auto, or a lambda near %.2g",
                    shrinkage < mean ? "bring no gamma to zero" : "cost much accuracy", 0.7 * mean / travel);
}

static void push_all(Sparsity *sparsity) {
    const Graph *graph = &sparsity->model->graph;
    for (int i = 0; i < graph->parameter_count; i++) {
        const Parameter *parameter = &graph->parameters[i];
        for (int channel = 0; parameter->role == ROLE_GAMMA && channel < parameter->shape.channels; channel++)
            sparsity->penalty[parameter->offset + channel] = 1;
    }
}

// `travel` is how far a push of 1 would move a value before it is due at zero.
static void push_chosen(Sparsity *sparsity, double travel) {
    const Graph *graph = &sparsity->model->graph;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node->kind != OP_BATCHNORM)
            continue;
        const Parameter *gamma = &graph->parameters[node->parameters[NORM_GAMMA]];
        for (int which = NORM_GAMMA; which <= NORM_BETA && !gamma->frozen; which++)
            for (int channel = 0; channel < gamma->shape.channels; channel++) {
                size_t place = graph->parameters[node->parameters[which]].offset + channel;
                float distance = fabsf(sparsity->model->values[place]);
                if (sparsity->penalty[gamma->offset + channel] > 0)
                    sparsity->penalty[place] = distance > FLT_EPSILON ? (float)(MARGIN * distance / travel) : HOLD;
            }
    }
}

static bool plan_auto(Sparsity *sparsity, Engine *engine, Schedule schedule, Error *error) {
    const Recipe *recipe = schedule.recipe;
    int start = (int)(recipe->sparsity_start * (float)recipe->epochs), span = recipe->epochs - start;
    int epoch = (int)(schedule.position / schedule.batches) - start, choosing = (int)ceil(CHOOSING * span);
    int due = GREATER(LESSER(epoch + (int)ceil(FALLING * span), (int)ceil(ARRIVAL * span)), epoch + 1);
    // The first channels are the easiest to tell, so the choice slows down.
    sparsity->progress = epoch >= 0 && epoch < choosing ? 1 - pow(1 - (epoch + 1.0) / choosing, 2) : 0;
    sparsity->scored_batches = 0;
    memset(sparsity->scores, 0, sparsity->model->graph.value_count * sizeof(float));
    if (!engine_save_vectors(engine, STORE_VALUES, sparsity->model->values, error) ||
        !engine_save_vectors(engine, STORE_PENALTY, sparsity->penalty, error))
        return false;
    double travel = schedule_travel(schedule, start + due);
    if (travel > 0)
        push_chosen(sparsity, travel);
    return true;
}

bool sparsity_after_batch(Sparsity *sparsity, Engine *engine, Error *error) {
    if (sparsity->progress == 0 || sparsity->scored_batches == MOST_SCORED_BATCHES)
        return true;
    sparsity->scored_batches++;
    if (!engine_save_vectors(engine, STORE_GRADIENTS, sparsity->scratch, error))
        return false;
    scores_add_taylor(sparsity->model, sparsity->scratch, sparsity->scores);
    return true;
}

// A chosen channel is one with a penalty. Its score becomes the least, so that it is chosen again.
static bool choose_more(Sparsity *sparsity, Engine *engine, Error *error) {
    size_t count = sparsity->model->graph.value_count;
    for (size_t i = 0; i < count; i++)
        sparsity->scores[i] = sparsity->penalty[i] > 0 ? 0 : sparsity->scores[i] + FLT_MIN;
    // A frozen channel cannot be pushed, so it comes last.
    const Graph *graph = &sparsity->model->graph;
    for (const Parameter *gamma = graph->parameters; gamma != graph->parameters + graph->parameter_count; gamma++)
        for (int i = 0; gamma->role == ROLE_GAMMA && gamma->frozen && i < gamma->shape.channels; i++)
            sparsity->scores[gamma->offset + i] = 1e20f;
    bool *chosen =
        prune_select(sparsity->model, sparsity->scores, &sparsity->goal, sparsity->progress, WIDTH_MULTIPLE, error);
    for (size_t i = 0; chosen && i < count; i++)
        if (chosen[i])
            sparsity->penalty[i] = HOLD;
    bool ok = chosen && engine_load(engine, STORE_PENALTY, sparsity->penalty, error);
    free(chosen);
    return ok;
}

bool sparsity_before_epoch(Sparsity *sparsity, Engine *engine, Schedule schedule, float *lambda, Error *error) {
    bool automatic = schedule.recipe->sparsity == SPARSITY_AUTO;
    *lambda = automatic ? 1 : schedule.recipe->sparsity;
    if (!automatic)
        push_all(sparsity);
    return (!automatic || plan_auto(sparsity, engine, schedule, error)) &&
           engine_load(engine, STORE_PENALTY, sparsity->penalty, error);
}

bool sparsity_after_epoch(Sparsity *sparsity, Engine *engine, Error *error) {
    static const Store stores[] = {STORE_VALUES, STORE_VELOCITY, STORE_AVERAGE};
    size_t count = sparsity->model->graph.value_count;
    float *values = sparsity->scratch;
    size_t *arrived = NULL, arrived_count = 0;
    bool ok = engine_save_vectors(engine, STORE_VALUES, values, error);
    for (size_t i = 0; ok && i < count; i++)
        if (sparsity->penalty[i] > 0 && sparsity->model->values[i] * values[i] <= 0)
            APPEND(arrived, arrived_count, i);
    for (int store = 0; ok && arrived && store < COUNT_OF(stores); store++) {
        ok = engine_save(engine, stores[store], values, error);
        for (size_t i = 0; i < arrived_count; i++)
            values[arrived[i]] = 0;
        ok = ok && engine_load(engine, stores[store], values, error);
    }
    free(arrived);
    return ok && (sparsity->progress == 0 || choose_more(sparsity, engine, error));
}
