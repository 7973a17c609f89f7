#include "tests/support/gang.h"

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/engines.h"

#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_PROCESSES = 4, SLOT = 1 << 16, STEPS = 3, SIDE = 32, IMAGE_BYTES = SIDE * SIDE * 3 };

static struct {
    pthread_barrier_t barrier;
    double slots[MOST_PROCESSES][SLOT];
} * table;

// A sum takes its values when it starts and gives them back only when it must, so that either at a wrong time shows.
static struct Started {
    float *values;
    double *taken;
    int count;
} * started;
static int started_count;

static void broadcast(Team *team, int from, void *bytes, size_t size) {
    for (size_t done = 0; done < size; done += SLOT) {
        if (team->rank == from)
            memcpy(table->slots, (char *)bytes + done, LESSER(size - done, SLOT));
        pthread_barrier_wait(&table->barrier);
        memcpy((char *)bytes + done, table->slots, LESSER(size - done, SLOT));
        pthread_barrier_wait(&table->barrier);
    }
}

static void sum(Team *team, double *values, int count) {
    assert_true(count <= SLOT);
    memcpy(table->slots[team->rank], values, count * sizeof *values);
    pthread_barrier_wait(&table->barrier);
    memset(values, 0, count * sizeof *values);
    for (int rank = 0; rank < team->size; rank++)
        for (int i = 0; i < count; i++)
            values[i] += table->slots[rank][i];
    pthread_barrier_wait(&table->barrier);
}

static void start_sum(Team *team, float *values, int count) {
    (void)team;
    double *taken = NEW(double, count);
    for (int i = 0; i < count; i++)
        taken[i] = values[i];
    APPEND(started, started_count, (struct Started){values, taken, count});
}

static void advance(Team *team) {
    (void)team;
}

static void finish_sums(Team *team) {
    for (int index = 0; index < started_count; index++) {
        sum(team, started[index].taken, started[index].count);
        for (int i = 0; i < started[index].count; i++)
            started[index].values[i] = (float)started[index].taken[i];
        free(started[index].taken);
    }
    free(started);
    started = NULL;
    started_count = 0;
}

// The others would wait for one that has failed, so it ends the test program.
void gang_run(int size, bool (*work)(Team *team, void *argument, Error *error), void *argument) {
    table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    assert_int_equal(pthread_barrier_init(&table->barrier, &shared, size), 0);
    Team team = {0, size, 0, size, 1, 0, broadcast, sum, start_sum, advance, finish_sums, NULL};
    Error error;
    for (int rank = 1; rank < size; rank++)
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            omp_set_num_threads(1);
            team.rank = team.local_rank = rank;
            if (!work(&team, argument, &error)) {
                fprintf(stderr, "rank %d: %s\n", rank, error.message);
                kill(getppid(), SIGKILL);
            }
            _exit(0);
        }
    require(work(&team, argument, &error), &error);
    for (int rank = 1, status; rank < size; rank++)
        assert_true(wait(&status) > 0 && status == 0);
    munmap(table, sizeof *table);
}

typedef struct {
    int batch;
    const Model *model, *teacher;
    Device *(*open)(Team *team, Error *error);
    Readings readings; // the leader's
} Trial;

// Images differ in brightness and in their number of labels, so that no process's statistics are the batch's.
static bool feed(Engine *engine, Share share, int step, Error *error) {
    uint8_t *pixels = NEW(uint8_t, (size_t)share.count * IMAGE_BYTES);
    Target *targets = NULL;
    int count = 0;
    for (int image = 0; image < share.count; image++) {
        int number = share.first + image;
        Random random = random_stream((uint64_t)step, (uint64_t)number);
        for (int i = 0; i < IMAGE_BYTES; i++)
            pixels[image * IMAGE_BYTES + i] = (uint8_t)(number * 20 + random_below(&random, 150));
        for (int label = 0; label < (number * 3 + step) % 5; label++) {
            float left = (float)random_uniform(&random, 0, 12), top = (float)random_uniform(&random, 0, 12),
                  side = (float)random_uniform(&random, 4, 20);
            APPEND(targets, count, (Target){{left, top, left + side, top + side}, label % 2, image});
        }
    }
    bool ok = engine_write_pixels(engine, pixels, error) && engine_set_targets(engine, targets, count, error);
    free(targets);
    free(pixels);
    return ok;
}

static bool read_results(Trial *trial, Team *team, Engine *engine, Error *error) {
    size_t count = trial->model->graph.value_count;
    float *changes = NEW(float, count), *losses = NEW(float, 3);
    APPEND(trial->readings.results, trial->readings.count, (Result){"the change of the values", changes, count});
    APPEND(trial->readings.results, trial->readings.count, (Result){"the loss", losses, 3});
    Totals totals;
    if (!engine_save(engine, STORE_VALUES, changes, error) || !engine_read_totals(engine, &totals, error))
        return false;
    float *leaders = duplicate(changes, count, sizeof *changes);
    if (team) {
        team->sum(team, totals.losses, 3);
        team->broadcast(team, 0, leaders, count * sizeof *leaders);
    }
    bool same = true;
    for (size_t i = 0; i < count; i++) {
        same &= changes[i] == leaders[i];
        changes[i] -= trial->model->values[i];
    }
    for (int term = 0; term < 3; term++)
        losses[term] = (float)totals.losses[term];
    free(leaders);
    return same || FAIL(error, "its values are not the leader's");
}

static bool take_steps(Team *team, void *argument, Error *error) {
    Trial *trial = argument;
    Share share = team_share(team, trial->batch);
    EngineOptions options = selftest_options(PURPOSE_TRAIN, TYPE_F32);
    options.batch = share.count;
    options.height = options.width = SIDE;
    options.teacher = trial->teacher;
    options.distill = (DistillSettings){1, 2, 3};
    options.sharing = team ? (Sharing){team, trial->batch, true} : (Sharing){0};
    // Only the leader starts from the right values and loss scale.
    bool follows = team && team->rank > 0;
    Model *start = model_copy(trial->model);
    if (follows)
        model_initialize(start, 1);
    Device *device = trial->open(team, error);
    Engine *engine = device ? engine_create(device, start, &options, error) : NULL;
    StepSettings step = {
        .restart = true, .apply = true, .rates = {1e-3f, 1e-3f, 1e-3f}, .momentum = 0.5f, .clip = 1e9f};
    bool ok = engine && engine_write_totals(engine, &(Totals){.loss_scale = follows ? 1 : 4}, error) &&
              (!team || engine_follow_leader(engine, error)) && engine_set_step(engine, &step, error);
    for (int i = 0; ok && i < STEPS; i++)
        ok = feed(engine, share, i, error) && engine_run(engine, error);
    ok = ok && read_results(trial, team, engine, error);
    engine_free(engine);
    model_free(start);
    if (device)
        device->close(device);
    return ok;
}

// BN's running statistics would hide the far smaller changes of the trained values, so each kind is compared alone.
static void compare_role(const Model *model, Role role, const Readings *actual, const Readings *expected) {
    Result results[2];
    for (int side = 0; side < 2; side++) {
        const float *changes = (side ? expected : actual)->results[0].values;
        results[side] = (Result){.name = "the change of one kind of value"};
        for (int index = 0; index < model->graph.parameter_count; index++) {
            const Parameter *parameter = &model->graph.parameters[index];
            for (size_t i = 0; parameter->role == role && i < shape_count(parameter->shape); i++)
                APPEND(results[side].values, results[side].count, changes[parameter->offset + i]);
        }
    }
    Error error;
    require(readings_agree(&(Readings){&results[0], 1}, &(Readings){&results[1], 1}, 1e-3, &error), &error);
    free(results[0].values);
    free(results[1].values);
}

void gang_check_training(int size, int batch, const Model *model, const Model *teacher,
                         Device *(*open)(Team *team, Error *error)) {
    Trial alone = {batch, model, teacher, open, {0}}, together = alone;
    Error error;
    require(take_steps(NULL, &alone, &error), &error);
    gang_run(size, take_steps, &together);
    assert_true(alone.readings.results && together.readings.results);
    require(readings_agree(&together.readings, &alone.readings, 1e-4, &error), &error);
    for (Role role = ROLE_WEIGHT; role <= ROLE_VARIANCE; role++)
        compare_role(model, role, &together.readings, &alone.readings);
    readings_free(&alone.readings);
    readings_free(&together.readings);
}
