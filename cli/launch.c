#include "cli/launch.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/plugin.h"
#include "train/worker.h"

#include <dlfcn.h>
#include <glib.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#define PLUGIN "espalier-mpi.so"

static Team *team;

// As Open MPI, MPICH and Slurm tell it; 0 without a launcher. Slurm's count also reaches tasks that have no way to
// meet.
static int launched_count(void) {
    const char *count = getenv("OMPI_COMM_WORLD_SIZE");
    count = count ? count : getenv("PMI_SIZE");
    count = count || !getenv("PMIX_RANK") ? count : getenv("SLURM_STEP_NUM_TASKS");
    return count ? (int)strtol(count, NULL, 10) : 0;
}

// Open MPI's own plug-ins look for its names among the global ones.
static bool open_team(const char *path, int count, Error *error) {
    void *plugin = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    Team *(*open)(void) = plugin ? (Team * (*)(void)) dlsym(plugin, "mpi_open") : NULL;
    if (!open)
        return FAIL(error, "%s; install Open MPI, or add its folder to LD_LIBRARY_PATH", dlerror());
    team = open();
    return team->size == count ||
           FAIL(error,
                "%d processes were started, but Open MPI finds %d; start them with its own mpirun, or srun --mpi=pmix",
                count, team->size);
}

// Structs travel between the processes as they are, so all must run one version.
static bool check_alike(int count, char **words, Error *error) {
    uLong own = crc32_z(sizeof(Workshop) + sizeof(Recipe), (const Bytef *)ESPALIER_VERSION, sizeof ESPALIER_VERSION);
    for (int i = 0; i < count; i++)
        own = crc32_z(own, (const Bytef *)words[i], strlen(words[i]) + 1);
    uLong leaders = own;
    team->broadcast(team, 0, &leaders, sizeof leaders);
    double unlike = own != leaders;
    team->sum(team, &unlike, 1);
    return unlike == 0 || team->rank > 0 ||
           FAIL(error, "the processes share one run, so all need the same arguments and the same version of Espalier; "
                       "start separate runs without mpirun");
}

bool launch_join(bool shares, int count, char **words, Error *error) {
    int processes = launched_count();
    if (processes > 1)
        setlinebuf(stderr); // or the launcher mixes the parts of their lines
    if (processes > 1 && !shares)
        log_warning("%s cannot share its work among processes, so this one runs on its own", words[0]);
    if (!processes || !shares)
        return true;
    char *path = plugin_find(PLUGIN);
    if (!path && processes > 1)
        return FAIL(error,
                    "this build has no MPI (" PLUGIN " is missing), so %d processes cannot train together; run it "
                    "without mpirun, or install libopenmpi-dev and run make again",
                    processes);
    if (!path)
        log_note("this build has no MPI, which one process does not need");
    bool ok = processes == 1 || (open_team(path, processes, error) && check_alike(count, words, error));
    free(path);
    if (launch_is_follower())
        log_set_listener(log_ignore, NULL); // the leader says the same
    return ok;
}

bool launch_is_follower(void) {
    return team && team->rank > 0;
}

static bool open_together(Compute *compute, Error *error) {
    team->broadcast(team, 0, compute, sizeof *compute);
    compute->team = team;
    return compute_open(compute, error);
}

bool launch_open_compute(Compute *compute, Error *error) {
    if (!team)
        return compute_open(compute, error);
    if (compute->device_choice == DEVICE_AUTO)
        compute->device_choice = gpu_is_present() ? DEVICE_CUDA : DEVICE_CPU;
    log_note("%d processes, %d on this machine", team->size, team->local_size);
    if (team->idle_cores && !compute->threads && getenv("OMPI_COMM_WORLD_SIZE"))
        log_warning("%d of this machine's cores were given to no process; mpirun --bind-to none uses them all",
                    team->idle_cores);
    team_summon(team);
    return open_together(compute, error);
}

bool launch_follow(Error *error) {
    Compute compute = {0};
    bool ok =
        !team_attend(team) ||
        (open_together(&compute, error) &&
         worker_serve(&(Workshop){.device = compute.device, .team = team, .threads = omp_get_max_threads()}, error));
    compute_close(&compute);
    log_set_listener(NULL, NULL);
    if (!ok)
        error_prefix(error, "rank %d, on %s", team->rank, g_get_host_name());
    return ok;
}

void launch_leave(int status) {
    if (team && team->rank == 0 && status == 0)
        team_dismiss(team);
    if (team)
        team->leave(team, status);
}
