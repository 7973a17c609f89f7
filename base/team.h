// The processes that share one training. Rank 0 leads: it alone reads the labels, decides and writes.
#pragma once
#include <stdbool.h>
#include <stddef.h>

typedef struct Team Team;

// Every process makes the same calls in the same order, but for `advance`. None can fail: a broken link ends the job.
struct Team {
    int rank, size;
    int local_rank, local_size; // among those on this machine
    int cores;                  // its part of those that it may run on
    int idle_cores;             // that the launcher had, and gave to no process on this machine

    void (*broadcast)(Team *team, int from, void *bytes, size_t size);
    // In place. Every process gets the same bits.
    void (*sum)(Team *team, double *values, int count);
    // The same, while other work goes on. The values are not touched until `finish_sums` has returned.
    void (*start_sum)(Team *team, float *values, int count);
    void (*advance)(Team *team); // started sums move only during calls
    void (*finish_sums)(Team *team);
    // Any status but 0 ends all the processes at once, and does not return.
    void (*leave)(Team *team, int status);
};

// The leader summons the others to each piece of work, and dismisses them after the last, when team_attend returns
// false. At each summons, it takes over an interruption (base/interrupt.h) that any of them has noted.
void team_summon(Team *team);
void team_dismiss(Team *team);
bool team_attend(Team *team);

// Part `index` of `count` things, in parts as even as can be, the larger first.
typedef struct {
    int first, count;
} Share;

static inline Share share_of(int count, int index, int parts) {
    int each = count / parts, rest = count % parts;
    return (Share){index * each + (index < rest ? index : rest), each + (index < rest)};
}

// This process's part; all, if `team` is NULL.
static inline Share team_share(const Team *team, int count) {
    return team ? share_of(count, team->rank, team->size) : share_of(count, 0, 1);
}
