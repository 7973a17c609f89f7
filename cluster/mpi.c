// A Team on Open MPI: the plug-in espalier-mpi.so. MPI's own handler ends the job when a call fails.
#include "base/memory.h"
#include "base/team.h"

#include <mpi.h>
#include <sched.h>
#include <unistd.h>

enum { MOST_STARTED = 64, MOST_BYTES = 1 << 30, NAP_MICROSECONDS = 200 };
static const double YIELD_AFTER = 5e-5, NAP_AFTER = 0.1; // seconds

static MPI_Request started[MOST_STARTED];
static int started_count;

// MPI_Wait would spin for as long as the leader works alone, and take a core from it where they share some.
static void await(MPI_Request *requests, int count) {
    double start = MPI_Wtime();
    for (int done = 0; MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE), !done;) {
        double waited = MPI_Wtime() - start;
        if (waited > NAP_AFTER)
            usleep(NAP_MICROSECONDS);
        else if (waited > YIELD_AFTER)
            sched_yield();
    }
}

static void broadcast(Team *team, int from, void *bytes, size_t size) {
    (void)team;
    for (size_t done = 0; done < size; done += MOST_BYTES) {
        MPI_Request request;
        MPI_Ibcast((char *)bytes + done, (int)LESSER(size - done, MOST_BYTES), MPI_BYTE, from, MPI_COMM_WORLD,
                   &request);
        await(&request, 1);
    }
}

static void sum(Team *team, double *values, int count) {
    (void)team;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    await(&request, 1);
}

static void finish_sums(Team *team) {
    (void)team;
    await(started, started_count);
    started_count = 0;
}

static void start_sum(Team *team, float *values, int count) {
    if (started_count == MOST_STARTED)
        finish_sums(team);
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &started[started_count++]);
}

static void advance(Team *team) {
    (void)team;
    int done;
    MPI_Testall(started_count, started, &done, MPI_STATUSES_IGNORE);
}

static void leave(Team *team, int status) {
    (void)team;
    if (status)
        MPI_Abort(MPI_COMM_WORLD, status);
    MPI_Finalize();
}

// A launcher may give each process cores of its own, or several the same ones.
static void count_cores(Team *team, MPI_Comm machine) {
    cpu_set_t own, launchers, used;
    sched_getaffinity(0, sizeof own, &own);
    launchers = used = own;
    sched_getaffinity(getppid(), sizeof launchers, &launchers);
    int sharers = 0;
    for (int rank = 0; rank < team->local_size; rank++) {
        cpu_set_t other = own;
        MPI_Bcast(&other, sizeof other, MPI_BYTE, rank, machine);
        CPU_OR(&used, &used, &other);
        CPU_AND(&other, &other, &own);
        sharers += CPU_COUNT(&other) > 0;
    }
    team->cores = GREATER(CPU_COUNT(&own) / GREATER(sharers, 1), 1);
    team->idle_cores = GREATER(CPU_COUNT(&launchers) - CPU_COUNT(&used), 0);
}

// The plug-in's one exported function.
Team *mpi_open(void) __attribute__((visibility("default")));

Team *mpi_open(void) {
    static Team team = {.broadcast = broadcast,
                        .sum = sum,
                        .start_sum = start_sum,
                        .advance = advance,
                        .finish_sums = finish_sums,
                        .leave = leave};
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &team.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team.size);
    MPI_Comm machine;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, team.rank, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &team.local_rank);
    MPI_Comm_size(machine, &team.local_size);
    count_cores(&team, machine);
    MPI_Comm_free(&machine);
    return &team;
}
