#include "train/sparsity.h"

#include "base/log.h"
#include "base/memory.h"
#include "prune/prune.h"

#include <math.h>
#include <string.h>

// Pushed values aim to arrive after this share of the pushing epochs. The rest lets the other channels adapt.
static const double ARRIVAL = 0.5;
// Momentum takes a while to build up, and the loss pulls back.
static const double MARGIN = 1.25;
// Holds a value at zero: several times the loss's usual gradient on a gamma.
static const float HOLD = 0.1f;

Sparsity sparsity_create(const Model *model) {
    size_t count = model->graph.value_count;
    return (Sparsity){model_copy(model), NEW(float, count), NEW(float, count)};
}

void sparsity_free(Sparsity *sparsity) {
    if (sparsity->model)
        model_free(sparsity->model);
    free(sparsity->penalty);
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

typedef struct {
    float square;
    int channel;
} Ranked;

static int compare_largest_first(const void *first, const void *second) {
    const Ranked *a = first, *b = second;
    return a->square != b->square ? (a->square < b->square) - (a->square > b->square) : a->channel - b->channel;
}

// Each channel's share of the squared gammas that its layer would have left when its turn came to go.
static void score_layer(const float *gammas, int count, float *scores) {
    Ranked *ranked = NEW(Ranked, count);
    for (int channel = 0; channel < count; channel++)
        ranked[channel] = (Ranked){gammas[channel] * gammas[channel], channel};
    qsort(ranked, count, sizeof *ranked, compare_largest_first);
    float left = 0;
    for (int i = 0; i < count; i++) {
        left += ranked[i].square;
        scores[ranked[i].channel] = left > 0 ? ranked[i].square / left : 0;
    }
    free(ranked);
}

// The next batch norm undoes a layer's scale, so gammas that sparsity has not touched cannot be compared between
// layers: ranked as they are, they would gut the few layers whose gammas happen to be small.
static bool *select_weakest(const Sparsity *sparsity, double ratio, Error *error) {
    Model scored = *sparsity->model;
    scored.values = sparsity->scratch;
    for (int i = 0; i < scored.graph.parameter_count; i++) {
        const Parameter *gamma = &scored.graph.parameters[i];
        float *scores = scored.values + gamma->offset;
        if (gamma->role == ROLE_GAMMA)
            score_layer(sparsity->model->values + gamma->offset, gamma->shape.channels, scores);
        // A frozen channel cannot be pushed, so it comes last.
        for (int channel = 0; gamma->role == ROLE_GAMMA && gamma->frozen && channel < gamma->shape.channels; channel++)
            scores[channel] += 1;
    }
    return prune_select(&scored, ratio, error);
}

// `travel` is how far a push of 1 would move a value before it is due at zero.
static void push_selected(Sparsity *sparsity, const bool *selected, double travel) {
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
                if (selected[gamma->offset + channel])
                    sparsity->penalty[place] = distance > 0 ? (float)(MARGIN * distance / travel) : HOLD;
            }
    }
}

static bool plan_auto(Sparsity *sparsity, Engine *engine, Schedule schedule, Error *error) {
    const Recipe *recipe = schedule.recipe;
    int epoch = (int)(schedule.position / schedule.batches);
    int start = (int)(recipe->sparsity_start * (float)recipe->epochs);
    int due = GREATER(start + (int)ceil(ARRIVAL * (recipe->epochs - start)), epoch + 1);
    double travel = schedule_travel(schedule, due);
    memset(sparsity->penalty, 0, sparsity->model->graph.value_count * sizeof(float));
    if (epoch < start || travel <= 0)
        return true;
    if (!engine_save(engine, STORE_VALUES, sparsity->model->values, error))
        return false;
    bool *selected = select_weakest(sparsity, recipe->ratio, error);
    if (!selected)
        return false;
    push_selected(sparsity, selected, travel);
    free(selected);
    return true;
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
    const float *before = sparsity->model->values;
    size_t count = sparsity->model->graph.value_count;
    float *values = sparsity->scratch, *velocity = NEW(float, count);
    bool ok = engine_save(engine, STORE_VALUES, values, error) && engine_save(engine, STORE_VELOCITY, velocity, error);
    for (size_t i = 0; ok && i < count; i++)
        if (sparsity->penalty[i] > 0 && before[i] * values[i] <= 0)
            values[i] = velocity[i] = 0;
    ok = ok && engine_load(engine, STORE_VALUES, values, error) && engine_load(engine, STORE_VELOCITY, velocity, error);
    free(velocity);
    return ok;
}
