// OP_SUM_GRADIENTS. The program's loop moves the sums on between its calls, and the optimiser waits for them.
#include "nn/backend/cpu/cpu.h"

static void run(const Call *call, const Workspace *work) {
    Team *team = work->context->sharing.team;
    team->start_sum(team, call->gradients[0], call->attributes.size);
}

const Kernel cpu_sum_gradients = {run, NULL};
