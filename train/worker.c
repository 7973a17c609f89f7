#include "train/worker.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "train/briefing.h"
#include "train/freeze.h"
#include "train/schedule.h"

#include <string.h>

typedef enum { ORDER_OPEN, ORDER_RELEASE, ORDER_ALIGN, ORDER_STEP, ORDER_TOTALS, ORDER_VALIDATE } OrderKind;

typedef struct {
    OrderKind kind;
    int epoch, index;
    StepSettings step;
} Order;

static bool leads_a_team(const Worker *worker) {
    return worker->team && worker->team->rank == 0;
}

static void give_order(const Worker *worker, Order order) {
    if (!leads_a_team(worker))
        return;
    team_summon(worker->team);
    worker->team->broadcast(worker->team, 0, &order, sizeof order);
}

bool worker_open(Worker *worker, const Workshop *workshop, Model *model, const Recipe *recipe, Error *error) {
    *worker = (Worker){.team = workshop->team, .model = model, .recipe = recipe};
    give_order(worker, (Order){.kind = ORDER_OPEN});
    if (leads_a_team(worker))
        briefing_give(workshop, model, recipe);
    int *class_map =
        dataset_match_classes(workshop->training.dataset, model->class_names, model->graph.heads.class_count);
    EvaluatorOptions evaluation = workshop_evaluation(workshop, recipe->size);
    LossSettings loss = recipe_loss(recipe, &model->graph.heads, recipe->size);
    evaluation.loss = &loss;
    evaluation.team = workshop->team;
    LoaderOptions loading = {.size = recipe->size,
                             .batch = recipe->batch,
                             .seed = (uint64_t)recipe->seed,
                             .threads = workshop->threads,
                             .cache_bytes = workshop->cache_bytes - evaluation.cache_bytes,
                             .class_map = class_map,
                             .stretch_width = model->stretch_width,
                             .stretch_height = model->stretch_height};
    worker->loader = loader_create(&workshop->training, &loading);
    free(class_map);
    if (!freeze_layers(model, recipe->freeze, error) ||
        !stepper_open(&worker->stepper, workshop, model, recipe,
                      loader_most_targets(worker->loader, &recipe->augmentation), error))
        return false;
    loader_take_share(worker->loader, worker->stepper.share);
    worker->evaluator = evaluator_create(workshop->device, model, &workshop->validation, &evaluation, error);
    return worker->evaluator != NULL;
}

void worker_release_team(Worker *worker) {
    give_order(worker, (Order){.kind = ORDER_RELEASE});
}

void worker_close(Worker *worker) {
    evaluator_free(worker->evaluator);
    stepper_close(&worker->stepper);
    loader_free(worker->loader);
    *worker = (Worker){0};
}

bool worker_align(Worker *worker, Error *error) {
    give_order(worker, (Order){.kind = ORDER_ALIGN});
    return !worker->team || engine_follow_leader(worker->stepper.engine, error);
}

bool worker_step(Worker *worker, int epoch, int index, StepSettings step, Error *error) {
    give_order(worker, (Order){ORDER_STEP, epoch, index, step});
    Augmentation augmentation = schedule_augmentation(worker->recipe, epoch);
    Batch batch;
    return loader_batch(worker->loader, &augmentation, epoch, index, &batch, error) &&
           stepper_run(&worker->stepper, &batch, step, error);
}

bool worker_read_totals(Worker *worker, Totals *totals, Error *error) {
    give_order(worker, (Order){.kind = ORDER_TOTALS});
    if (!engine_read_totals(worker->stepper.engine, totals, error))
        return false;
    if (!worker->team)
        return true;
    worker->team->sum(worker->team, totals->losses, COUNT_OF(totals->losses));
    if (!leads_a_team(worker))
        memset(totals->losses, 0, sizeof totals->losses);
    return engine_write_totals(worker->stepper.engine, totals, error);
}

bool worker_validate(Worker *worker, Evaluation *evaluation, Error *error) {
    give_order(worker, (Order){.kind = ORDER_VALIDATE});
    Model *model = worker->model;
    if (worker->team)
        worker->team->broadcast(worker->team, 0, model->values, model->graph.value_count * sizeof(float));
    return evaluator_run(worker->evaluator, model->values, evaluation, error);
}

static bool obey(Worker *worker, const Order *order, Error *error) {
    if (order->kind == ORDER_ALIGN)
        return worker_align(worker, error);
    if (order->kind == ORDER_STEP)
        return worker_step(worker, order->epoch, order->index, order->step, error);
    if (order->kind == ORDER_TOTALS)
        return worker_read_totals(worker, &(Totals){0}, error);
    Evaluation evaluation = {0};
    bool ok = worker_validate(worker, &evaluation, error);
    free(evaluation.classes);
    return ok;
}

static bool take_order(Team *team, Order *order) {
    bool summoned = team_attend(team);
    if (summoned)
        team->broadcast(team, 0, order, sizeof *order);
    return summoned;
}

// A signal must not end this process while the leader, which has it too or soon will, needs a last step to save.
static bool serve_training(const Workshop *own, Error *error) {
    Briefing briefing;
    Worker worker = {0};
    bool ok = briefing_take(&briefing, own, error) &&
              worker_open(&worker, &briefing.workshop, briefing.model, &briefing.recipe, error);
    interrupt_defer();
    for (Order order; ok && take_order(own->team, &order) && order.kind != ORDER_RELEASE;)
        ok = obey(&worker, &order, error);
    interrupt_allow();
    worker_close(&worker);
    briefing_free(&briefing);
    return ok;
}

bool worker_serve(const Workshop *own, Error *error) {
    for (Order order; take_order(own->team, &order);)
        if (!serve_training(own, error))
            return false;
    return true;
}
