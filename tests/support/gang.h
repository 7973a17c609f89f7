// A team without MPI: forked processes that meet in shared memory.
#pragma once
#include "nn/engine.h"

// Runs `work` in that many processes, this one as the leader, and fails the test if any of them fails. OpenMP does not
// survive a fork, so the others have one thread.
void gang_run(int size, bool (*work)(Team *team, void *argument, Error *error), void *argument);

// A few steps in float32 on a seeded batch, with BN's statistics shared. Fails the test unless the team's processes,
// each on the device that `open` gives it, end with the same bits as each other, and near where one process alone ends.
// `open` is also called with NULL, for that one.
void gang_check_training(int size, int batch, const Model *model, const Model *teacher,
                         Device *(*open)(Team *team, Error *error));
