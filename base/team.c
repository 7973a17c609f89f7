#include "base/team.h"

#include "base/interrupt.h"

#include <signal.h>

static bool meet(Team *team, bool has_work) {
    enum { WORK, INTERRUPTIONS, VOTES };
    double votes[VOTES] = {has_work, interrupt_pending()};
    team->sum(team, votes, VOTES);
    if (has_work && votes[INTERRUPTIONS] > 0 && !interrupt_pending())
        raise(SIGTERM);
    return votes[WORK] > 0;
}

void team_summon(Team *team) {
    meet(team, true);
}

void team_dismiss(Team *team) {
    meet(team, false);
}

bool team_attend(Team *team) {
    return meet(team, false);
}
