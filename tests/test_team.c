// Several processes that share a training, without MPI.
#include "tests/support/engines.h"
#include "tests/support/gang.h"
#include "tests/support/toy.h"
#include "train/worker.h"

#include <math.h>
#include <unistd.h>

static Device *open_cpu(Team *team, Error *error) {
    (void)team;
    return cpu_open(1, NULL, error);
}

static void two_processes_train_as_one(void **state) {
    (void)state;
    Model *model = pruned_model();
    gang_check_training(2, 4, model, NULL, open_cpu);
    model_free(model);
}

static void three_share_an_uneven_batch_with_a_teacher_and_frozen_layers(void **state) {
    (void)state;
    Model *model = selftest_blocks_model(&(Error){0}), *teacher = model_copy(model);
    for (size_t i = 0; i < teacher->graph.value_count; i++)
        teacher->values[i] *= 0.5f;
    freeze_layer(model, "stage4");
    gang_check_training(3, 4, model, teacher, open_cpu);
    model_free(teacher);
    model_free(model);
}

static void buckets_are_right_in_any_graph(void **state) {
    (void)state;
    for (int seed = 0; seed < 4; seed++) {
        Model *model = tangled_model(seed);
        gang_check_training(2, 3, model, NULL, open_cpu);
        model_free(model);
    }
}

static void few_gradients_are_left_when_the_backward_pass_ends(void **state) {
    (void)state;
    Error error;
    Cfg *cfg = model_read_cfg("cfg/yolov5n.cfg", 0, &error);
    Model *model = model_build(cfg, 2, NULL, &error);
    Device *device = cpu_open(1, NULL, &error);
    EngineOptions options = selftest_options(PURPOSE_TRAIN, TYPE_F32);
    options.height = options.width = 64;
    options.sharing = (Sharing){&(Team){.size = 2}, 4, false};
    Engine *engine = engine_create(device, model, &options, &error);
    require(engine != NULL, &error);
    const Graph *graph = engine_graph(engine);
    double work = 0, values = 0, late_values = 0;
    for (int i = graph->node_count - 1; graph->nodes[i].backward; i--) {
        const Node *node = &graph->nodes[i];
        work += node_cost(graph, node).flops;
        values += node->kind == OP_SUM_GRADIENTS ? node->attributes.size : 0;
        late_values += node->kind == OP_SUM_GRADIENTS && work == 0 ? node->attributes.size : 0;
    }
    assert_true(values >= (double)model_summary(model, 64).parameters);
    assert_true(late_values > 0 && late_values < values / 10);
    engine_free(engine);
    device->close(device);
    model_free(model);
    cfg_free(cfg);
}

static const char *const outputs[] = {TRAINER_FILES(""), NULL};

typedef struct {
    Run run;
    Trained trained;
    void (*hinder)(Device *device); // a follower's, or NULL
} Job;

static size_t room;

static size_t scarce(Device *device) {
    (void)device;
    return room;
}

static void limit_memory(Device *device) {
    device->free_bytes = scarce;
}

static bool lead_or_serve(Team *team, void *argument, Error *error) {
    Job *job = argument;
    Run *run = &job->run;
    run->workshop.team = team;
    if (team->rank > 0) {
        if (job->hinder)
            job->hinder(run->workshop.device);
        return worker_serve(&(Workshop){.device = run->workshop.device, .team = team, .threads = 1}, error);
    }
    bool ok = train(&run->workshop, run->model, &run->recipe, "train", run->folder, &job->trained, error);
    if (ok)
        team_dismiss(team);
    return ok;
}

static Trained train_toy(RunRequest request, int processes, void (*hinder)(Device *device)) {
    Job job = {.hinder = hinder};
    Run *run = &job.run;
    toy_open(run, &request, -1);
    Error error;
    if (processes > 1)
        gang_run(processes, lead_or_serve, &job);
    else
        require(train(&run->workshop, run->model, &run->recipe, "train", run->folder, &job.trained, &error), &error);
    toy_close(run);
    return job.trained;
}

static double largest_difference(const History *first, const History *second) {
    assert_int_equal(first->count, second->count);
    double largest = 0;
    for (int epoch = 0; epoch < first->count; epoch++)
        for (int i = 0; i < MEASURE_COUNT; i++) {
            double difference = fabs(first->epochs[epoch].measures[i] - second->epochs[epoch].measures[i]);
            assert_false(isnan(difference));
            largest = fmax(largest, difference);
        }
    return largest;
}

static RunRequest sparse_request(const char *folder, SyncPolicy sync_bn) {
    RunRequest request = toy_request(folder, outputs);
    request.recipe.sparsity = SPARSITY_AUTO;
    request.recipe.epochs = 8;
    request.recipe.sync_bn = sync_bn;
    return request;
}

// The logs hold the training's losses, the validation's losses and scores, and the share of small gammas.
static void a_team_logs_what_one_process_logs(void **state) {
    (void)state;
    Trained alone = train_toy(sparse_request("alone", SYNC_BN_AUTO), 1, NULL);
    Trained together = train_toy(sparse_request("together", SYNC_BN_AUTO), 3, NULL);
    Trained unsynced = train_toy(sparse_request("unsynced", SYNC_BN_OFF), 3, NULL);
    const double *last = alone.history.epochs[alone.history.count - 1].measures;
    assert_true(last[MEASURE_MAP50] > 0 && last[MEASURE_SMALL_GAMMAS] > 0);
    assert_true(largest_difference(&together.history, &alone.history) < 1e-4);
    assert_true(largest_difference(&unsynced.history, &alone.history) > 1e-3);
    trained_free(&alone);
    trained_free(&together);
    trained_free(&unsynced);
}

// The checkpoint is of one process, whose power was cut. The others must be given its moments and chosen channels.
static Trained resume_toy(const char *folder, int processes) {
    RunRequest request = sparse_request(folder, SYNC_BN_ON);
    recipe_set_optimizer(&request.recipe, OPTIMIZER_ADAMW);
    Run run;
    toy_open(&run, &request, 14);
    Error error;
    assert_false(train(&run.workshop, run.model, &run.recipe, "train", run.folder, &(Trained){0}, &error));
    toy_close(&run);
    request.resume = true;
    return train_toy(request, processes, NULL);
}

static void a_team_resumes_as_one_process_does(void **state) {
    (void)state;
    Trained alone = resume_toy("resumed alone", 1), together = resume_toy("resumed together", 2);
    assert_true(largest_difference(&together.history, &alone.history) < 1e-5);
    trained_free(&alone);
    trained_free(&together);
}

static bool (*prompt_run)(Program *program, double *seconds, Error *error);

static bool hesitant_run(Program *program, double *seconds, Error *error) {
    static int runs;
    if (++runs == 2 || runs == 3)
        usleep(260000);
    return prompt_run(program, seconds, error);
}

static void hesitate(Device *device) {
    prompt_run = device->run;
    device->run = hesitant_run;
}

// The clock decides when the losses so far are added up for the progress line.
static void a_slow_process_changes_no_byte(void **state) {
    (void)state;
    Trained prompt = train_toy(toy_request("prompt", outputs), 2, NULL);
    Trained slow = train_toy(toy_request("slow", outputs), 2, hesitate);
    assert_true(same_bytes("prompt", "slow", LAST_FILE));
    trained_free(&prompt);
    trained_free(&slow);
}

static void the_process_with_least_memory_sets_the_parts_for_all(void **state) {
    (void)state;
    RunRequest request = toy_request("measured", outputs);
    Run run;
    toy_open(&run, &request, -1);
    EngineOptions options = {.purpose = PURPOSE_TRAIN, .batch = 4, .height = TOY_SIZE, .width = TOY_SIZE};
    assert_true(engine_measure(run.workshop.device, run.model, &options, &room, &(Error){0}));
    toy_close(&run);
    Trained whole = train_toy(toy_request("whole", outputs), 2, NULL);
    Trained parted = train_toy(toy_request("parted", outputs), 2, limit_memory);
    const double *first = whole.history.epochs[0].measures, *second = parted.history.epochs[0].measures;
    double difference = fabs(first[MEASURE_BOX_LOSS] / second[MEASURE_BOX_LOSS] - 1);
    assert_true(difference > 1e-5 && difference < 0.1);
    trained_free(&whole);
    trained_free(&parted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_processes_train_as_one),
        cmocka_unit_test(three_share_an_uneven_batch_with_a_teacher_and_frozen_layers),
        cmocka_unit_test(buckets_are_right_in_any_graph),
        cmocka_unit_test(few_gradients_are_left_when_the_backward_pass_ends),
        cmocka_unit_test(a_team_logs_what_one_process_logs),
        cmocka_unit_test(a_team_resumes_as_one_process_does),
        cmocka_unit_test(a_slow_process_changes_no_byte),
        cmocka_unit_test(the_process_with_least_memory_sets_the_parts_for_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
