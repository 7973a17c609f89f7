// One process's part in a training: its images of each batch, and its share of the validation. A leader's calls are
// orders too, which the rest of its team carry out in worker_serve; they decide nothing, and write nothing.
#pragma once
#include "train/stepper.h"
#include "train/workshop.h"

typedef struct {
    Team *team;
    Model *model; // validation scores its values
    const Recipe *recipe;
    Loader *loader;
    Stepper stepper;
    Evaluator *evaluator;
} Worker;

// The three arguments must outlive the worker, which is closed after a failure too.
bool worker_open(Worker *worker, const Workshop *workshop, Model *model, const Recipe *recipe, Error *error);
void worker_release_team(Worker *worker); // after its last order, unless something has failed
void worker_close(Worker *worker);        // safe on a zeroed one

// Must come between any change that the leader makes to its engine and the next step.
bool worker_align(Worker *worker, Error *error);

bool worker_step(Worker *worker, int epoch, int index, StepSettings step, Error *error);

// The losses are the whole team's, which from then on the leader's engine holds.
bool worker_read_totals(Worker *worker, Totals *totals, Error *error);

bool worker_validate(Worker *worker, Evaluation *evaluation, Error *error);

// For all but the leader: works until the team is dismissed. The workshop has only a device, a team and threads.
bool worker_serve(const Workshop *own, Error *error);
