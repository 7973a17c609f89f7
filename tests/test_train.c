#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"
#include "tests/support/toy.h"
#include "train/sparsity.h"
#include "train/stepper.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const char *const outputs[] = {TRAINER_FILES(""), NULL};
static Error error;

// `steps` is as for toy_open. After a failure, `best` is NULL.
static Trained train_toy(const RunRequest *request, int steps) {
    Run run;
    Trained trained;
    toy_open(&run, request, steps);
    train(&run.workshop, run.model, &run.recipe, "train", run.folder, &trained, &error);
    toy_close(&run);
    return trained;
}

static int epochs_trained(const RunRequest *request, int steps) {
    Trained trained = train_toy(request, steps);
    int count = trained.history.count;
    trained_free(&trained);
    return count;
}

static int count_lines(const char *name) {
    char *text = file_read_text(scratch_path(name), 1 << 20, &error);
    assert_non_null(text);
    int count = 0;
    for (const char *byte = text; *byte; byte++)
        count += *byte == '\n';
    free(text);
    return count;
}

static void epochs_are_kept_on_request(void **state) {
    (void)state;
    RunRequest request = toy_request("kept", outputs);
    request.recipe.epochs = 4;
    request.recipe.keep_every = 2;
    assert_int_equal(epochs_trained(&request, -1), 4);
    assert_true(file_exists(scratch_path("kept/epoch-002.safetensors")));
    assert_false(file_exists(scratch_path("kept/epoch-003.safetensors")));
    Model *kept = model_read(scratch_path("kept/epoch-004.safetensors"), &error);
    Model *last = model_read(scratch_path("kept/" LAST_FILE), &error);
    assert_true(kept && last);
    assert_memory_equal(kept->values, last->values, last->graph.value_count * sizeof(float));
    model_free(kept);
    model_free(last);

    request.overwrite = true;
    request.recipe.epochs = 2;
    assert_int_equal(epochs_trained(&request, -1), 2);
    assert_false(file_exists(scratch_path("kept/epoch-004.safetensors")));
}

static void it_learns_to_find_squares(void **state) {
    (void)state;
    const Optimizer optimizers[] = {OPTIMIZER_SGD, OPTIMIZER_ADAMW};
    for (int i = 0; i < COUNT_OF(optimizers); i++) {
        RunRequest request = toy_request("learn", outputs);
        recipe_set_optimizer(&request.recipe, optimizers[i]);
        request.overwrite = true;
        request.recipe.rate = i ? 0.01f : 0.05f;
        request.recipe.epochs = 40;
        request.recipe.nominal_batch = 8;
        request.recipe.object_gain = 50;
        request.recipe.class_gain = 5;
        request.recipe.augmentation = (Augmentation){.translate = 0.2f, .flip_horizontal = 0.5f};
        Trained trained = train_toy(&request, -1);
        assert_non_null(trained.best);
        const double *best = trained.history.epochs[trained.best_epoch].measures;
        assert_true(best[MEASURE_MAP50] > 0.7);
        assert_float_equal(best[MEASURE_VALIDATION_BOX_LOSS] / best[MEASURE_BOX_LOSS], 1, 0.4);
        trained_free(&trained);
    }
}

static void a_resumed_run_gives_the_same_bytes(void **state) {
    (void)state;
    for (int adamw = 0; adamw < 2; adamw++) {
        const char *folders[] = {adamw ? "whole-adamw" : "whole", adamw ? "broken-adamw" : "broken"};
        RunRequest request = toy_request(folders[0], outputs);
        recipe_set_optimizer(&request.recipe, adamw ? OPTIMIZER_ADAMW : OPTIMIZER_SGD);
        request.recipe.average_ramp = 2;
        request.recipe.validate_every = 1 + adamw;
        request.recipe.sparsity = adamw ? 0.001f : SPARSITY_AUTO;
        assert_int_equal(epochs_trained(&request, -1), 4);
        request.folder = scratch_path(folders[1]);
        for (int steps = 1; steps < 12; steps += 5) {
            assert_int_equal(epochs_trained(&request, steps), 0);
            assert_string_equal(error.message, "power cut");
            request.resume = true;
        }
        assert_int_equal(epochs_trained(&request, -1), 4);
        assert_true(same_bytes(folders[0], folders[1], LAST_FILE) && same_bytes(folders[0], folders[1], BEST_FILE));
    }
    assert_int_equal(count_lines("broken/" LOG_FILE), 5);
    assert_true(same_bytes("whole", "broken", GAMMA_FILE));
}

static void frozen_layers_keep_their_weights(void **state) {
    (void)state;
    RunRequest request = toy_request("frozen", outputs);
    assert_true(recipe_set_freeze(&request.recipe, "stem..down8, pool16.cv2", &error));
    Trained trained = train_toy(&request, -1);
    Model *start = model_copy(trained.best);
    model_initialize(start, 0);
    for (int i = 0; i < start->graph.parameter_count; i++) {
        const Parameter *parameter = &start->graph.parameters[i];
        bool frozen = text_starts_with(parameter->name, "stem.") || text_starts_with(parameter->name, "down4.") ||
                      text_starts_with(parameter->name, "down8.") || text_starts_with(parameter->name, "pool16.cv2.");
        bool same = memcmp(start->values + parameter->offset, trained.best->values + parameter->offset,
                           shape_count(parameter->shape) * sizeof(float)) == 0;
        if (parameter->role == ROLE_WEIGHT || parameter->role == ROLE_BIAS)
            assert_int_equal(same, frozen);
    }
    model_free(start);
    trained_free(&trained);
}

static void patience_stops_a_run_that_no_longer_gains(void **state) {
    (void)state;
    RunRequest request = toy_request("patient", outputs);
    request.recipe.epochs = 500;
    request.recipe.patience = 2;
    Trained trained = train_toy(&request, -1);
    assert_in_range(trained.history.count, 3, 499);
    assert_int_equal(trained.history.count - 1 - trained.best_epoch, 2);
    trained_free(&trained);
}

static void only_a_validated_epoch_is_the_best_or_ends_a_run(void **state) {
    (void)state;
    RunRequest request = toy_request("rare", outputs);
    request.recipe.epochs = 500;
    request.recipe.patience = 1;
    request.recipe.validate_every = 3;
    Trained trained = train_toy(&request, -1);
    assert_int_equal(trained.history.count - 1 - trained.best_epoch, 3);
    Logs logs;
    assert_true(logs_read(request.folder, &logs, &error));
    assert_int_equal(logs.count, trained.history.count);
    for (int i = 0; i < logs.count; i++) {
        assert_int_equal(!isnan(logs.epochs[i].measures[MEASURE_MAP50]), i % 3 == 1);
        assert_true(logs.epochs[i].measures[MEASURE_BOX_LOSS] > 0);
    }
    free(logs.epochs);
    trained_free(&trained);
}

static void a_fixed_lambda_shrinks_every_gamma_as_forecast(void **state) {
    (void)state;
    RunRequest request = toy_request("lambda", outputs);
    request.recipe.epochs = 12;
    request.recipe.momentum = request.recipe.warmup_momentum = 0.5f;
    request.recipe.final_rate = 0;
    request.recipe.sparsity = 1;
    Trained trained = train_toy(&request, -1);
    double travel = schedule_travel(schedule_start(&request.recipe, 4), 12);
    int count;
    float *gammas = sparsity_gammas(trained.best, &count);
    assert_true(travel > 0.2 && count > 100);
    for (int i = 0; i < count; i++)
        assert_float_equal(gammas[i], 1 - travel, 0.03);
    free(gammas);
    trained_free(&trained);
}

static void auto_sparsity_spares_a_layer_whose_gammas_are_all_small(void **state) {
    (void)state;
    RunRequest request = toy_request("auto", outputs);
    request.recipe.epochs = 20;
    request.recipe.sparsity = SPARSITY_AUTO;
    Run run;
    Trained trained;
    toy_open(&run, &request, -1);
    const Graph *graph = &run.model->graph;
    const Parameter *gamma = &graph->parameters[graph_find_parameter(graph, "down4.bn.weight")];
    for (int channel = 0; channel < gamma->shape.channels; channel++)
        run.model->values[gamma->offset + channel] = channel ? 0.5f : 0.1f;
    assert_true(train(&run.workshop, run.model, &run.recipe, "train", run.folder, &trained, &error));
    assert_float_equal(sparsity_share(trained.best), 0.1, 0.01);
    for (int channel = 1; channel < gamma->shape.channels; channel++)
        assert_float_equal(trained.best->values[gamma->offset + channel], 0.5, 0.1);
    trained_free(&trained);
    toy_close(&run);
}

// Frozen channels have no gradient, so they would look idle; but they cannot be pushed.
static void auto_sparsity_chooses_no_frozen_channel(void **state) {
    (void)state;
    RunRequest request = toy_request("frozen auto", outputs);
    request.recipe.epochs = 20;
    request.recipe.sparsity = SPARSITY_AUTO;
    assert_true(recipe_set_freeze(&request.recipe, "stem..down4", &error));
    Run run;
    Trained trained;
    toy_open(&run, &request, -1);
    assert_true(train(&run.workshop, run.model, &run.recipe, "train", run.folder, &trained, &error));
    assert_float_equal(sparsity_share(trained.best), 0.1, 0.01);
    trained_free(&trained);
    toy_close(&run);
}

static size_t free_bytes;

static size_t scarce(Device *device) {
    (void)device;
    return free_bytes;
}

static void a_batch_that_does_not_fit_is_split_or_refused(void **state) {
    (void)state;
    RunRequest request = toy_request("split", outputs);
    Run run;
    toy_open(&run, &request, -1);
    Device *device = run.workshop.device;
    EngineOptions options = {.purpose = PURPOSE_TRAIN, .batch = 7, .height = 64, .width = 64, .most_targets = 1};
    assert_true(engine_measure(device, run.model, &options, &free_bytes, &error));
    device->free_bytes = scarce;

    // With equal halves, batch norm sees the same in each part as in the whole.
    LoaderOptions loading = {.size = 64, .batch = 4, .cache_bytes = 1 << 20};
    Loader *loader = loader_create(&run.workshop.training, &loading);
    Batch half;
    assert_true(loader_batch(loader, &(Augmentation){0}, 0, 0, &half, &error));
    assert_int_equal(half.target_count, 4);
    Composition compositions[8];
    Target targets[8];
    for (int i = 0; i < 8; i++) {
        compositions[i] = half.compositions[i % 4];
        targets[i] = half.targets[i % 4];
        targets[i].image = i;
    }
    Totals totals[2];
    for (int whole = 0; whole < 2; whole++, free_bytes *= 4) {
        Stepper stepper;
        assert_true(stepper_open(&stepper, &run.workshop, run.model, &run.recipe, 8, &error));
        assert_int_equal(stepper.parts, whole ? 1 : 2);
        StepSettings step = {.restart = true, .apply = true, .clip = 10};
        assert_true(stepper_run(&stepper, &(Batch){compositions, targets, 8}, step, &error));
        assert_true(engine_read_totals(stepper.engine, &totals[whole], &error));
        assert_int_equal(totals[whole].good_steps, 1);
        stepper_close(&stepper);
    }
    assert_float_equal(totals[0].gradient_norm, totals[1].gradient_norm, 1e-3 * totals[1].gradient_norm);
    loader_free(loader);

    int parts;
    run.recipe.size = 1024;
    assert_false(stepper_plan(&run.workshop, run.model, &run.recipe, &parts, &error));
    run.recipe.size = (int)strtol(strstr(error.message, "--size") + strlen("--size"), NULL, 10);
    assert_true(run.recipe.size > 64 && stepper_plan(&run.workshop, run.model, &run.recipe, &parts, &error));
    toy_close(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(epochs_are_kept_on_request),
        cmocka_unit_test(it_learns_to_find_squares),
        cmocka_unit_test(a_resumed_run_gives_the_same_bytes),
        cmocka_unit_test(frozen_layers_keep_their_weights),
        cmocka_unit_test(patience_stops_a_run_that_no_longer_gains),
        cmocka_unit_test(only_a_validated_epoch_is_the_best_or_ends_a_run),
        cmocka_unit_test(a_fixed_lambda_shrinks_every_gamma_as_forecast),
        cmocka_unit_test(auto_sparsity_spares_a_layer_whose_gammas_are_all_small),
        cmocka_unit_test(auto_sparsity_chooses_no_frozen_channel),
        cmocka_unit_test(a_batch_that_does_not_fit_is_split_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
