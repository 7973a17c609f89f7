#include "base/files.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"
#include "tests/support/toy.h"
#include "train/divergence.h"

#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const char *const outputs[] = {TRAINER_FILES(""), NULL};
static Error error;

static void fill(Model *model, const char *name, float value) {
    const Parameter *parameter = &model->graph.parameters[graph_find_parameter(&model->graph, name)];
    for (size_t i = 0; i < shape_count(parameter->shape); i++)
        model->values[parameter->offset + i] = value;
}

static void step_on_noise(Stepper *stepper, StepSettings step) {
    uint8_t pixels[8 * TOY_SIZE * TOY_SIZE * 3];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i >> 5);
    assert_true(engine_write_pixels(stepper->engine, pixels, &error) &&
                engine_set_step(stepper->engine, &step, &error) && engine_run(stepper->engine, &error));
}

static const StepSettings ADAM_STEP = {.restart = true,
                                       .apply = true,
                                       .optimizer = OPTIMIZER_ADAMW,
                                       .rates = {0.01F, 0.01F, 0.01F},
                                       .momentum = 0.9F,
                                       .second_momentum = 0.99F,
                                       .corrections = {0.1F, 0.01F},
                                       .decay = 0.1F,
                                       .clip = 10,
                                       .average_decay = 0.5F};

static void open_stepper(Run *run, Stepper *stepper, const char *folder) {
    RunRequest request = toy_request(folder, outputs);
    request.recipe.optimizer = OPTIMIZER_ADAMW;
    toy_open(run, &request, -1);
    assert_true(stepper_open(stepper, &run->workshop, run->model, &run->recipe, 1, &error));
}

static void assert_origin(Run *run, Stepper *stepper, const char *expected) {
    Origin origin;
    assert_true(divergence_in_training(stepper, run->workshop.device, TYPE_F32, run->model, &origin, &error));
    assert_string_equal(origin.text, expected);
    toy_close(run);
}

static void a_skipped_step_harms_nothing(void **state) {
    (void)state;
    static const Store stores[] = {STORE_VALUES, STORE_VELOCITY, STORE_SQUARES, STORE_AVERAGE};
    Run run;
    Stepper stepper;
    open_stepper(&run, &stepper, "skip");
    size_t count = run.model->graph.value_count;
    step_on_noise(&stepper, ADAM_STEP);
    assert_true(engine_save(stepper.engine, STORE_VALUES, run.model->values, &error));
    fill(run.model, "stem.conv.weight", 3e38F);
    assert_true(engine_load(stepper.engine, STORE_VALUES, run.model->values, &error));
    float *before = NEW(float, COUNT_OF(stores) * count), *after = NEW(float, count);
    for (int i = 0; i < COUNT_OF(stores); i++)
        assert_true(engine_save(stepper.engine, stores[i], before + i * count, &error));
    step_on_noise(&stepper, ADAM_STEP);
    for (int i = 0; i < COUNT_OF(stores); i++) {
        assert_true(engine_save(stepper.engine, stores[i], after, &error));
        assert_memory_equal(after, before + i * count, count * sizeof(float));
    }
    free(before);
    free(after);
    assert_origin(&run, &stepper, "the forward pass of layer stem");
}

// Tiny activations meet huge weights, so the forward pass is ordinary and only the gradient overflows.
static void the_backward_pass_is_named(void **state) {
    (void)state;
    Run run;
    Stepper stepper;
    open_stepper(&run, &stepper, "backward");
    fill(run.model, "down4.bn.weight", 1e-30F);
    float *weights = values_named(run.model, "down8.conv.weight");
    for (int i = 0; i < 16 * 3 * 3 * 16; i++)
        weights[i] *= 1e30F;
    assert_true(engine_load(stepper.engine, STORE_VALUES, run.model->values, &error));
    step_on_noise(&stepper, ADAM_STEP);
    Totals totals;
    assert_true(engine_read_totals(stepper.engine, &totals, &error));
    assert_int_equal(totals.skipped_steps, 1);
    assert_origin(&run, &stepper, "the backward pass of layer down4");
}

// Spoils one tensor, expects the run to fail, and checks that the checkpoint is still the one from before its start.
static void assert_stops(RunRequest *request, const char *tensor, float value, const char *message) {
    Run run;
    Trained trained;
    toy_open(&run, request, -1);
    fill(run.model, tensor, value);
    assert_false(train(&run.workshop, run.model, &run.recipe, "train", run.folder, &trained, &error));
    assert_contains(error.message, message);
    assert_contains(error.message, "last good checkpoint");
    char *last = path_join(run.folder, LAST_FILE), *best = path_join(run.folder, BEST_FILE);
    Model *kept = model_read(last, &error);
    assert_non_null(kept);
    assert_memory_equal(kept->values, run.model->values, kept->graph.value_count * sizeof(float));
    assert_false(file_exists(best));
    model_free(kept);
    free(last);
    free(best);
    toy_close(&run);
}

static void steps_that_stay_bad_end_the_run(void **state) {
    (void)state;
    RunRequest request = toy_request("steps", outputs);
    assert_stops(&request, "stage8.cv2.conv.weight", NAN,
                 "steps were not finite, starting in the forward pass of layer stage8;");
    assert_contains(error.message, LAST_FILE "; start again, or finetune that, with a --rate lower than");
}

// Training uses each batch's own statistics, so only validation meets this variance.
static void a_model_that_fails_validation_is_never_saved(void **state) {
    (void)state;
    RunRequest request = toy_request("validation", outputs);
    assert_stops(&request, "down16.bn.running_var", -1e9F,
                 "epoch 3: validation gives values that are not finite, starting in the forward pass of layer down16;");
    request = toy_request("seldom", outputs);
    request.recipe.epochs = 2;
    request.recipe.validate_every = 2;
    assert_stops(&request, "down16.bn.running_var", -1e9F, "epoch 2: validation");
}

// The signal stays noted, so this test comes last.
static void an_interrupt_saves_no_bad_model(void **state) {
    (void)state;
    interrupt_defer();
    raise(SIGTERM);
    interrupt_allow();
    RunRequest request = toy_request("interrupt", outputs);
    assert_stops(&request, "down16.bn.running_var", -1e9F, "interrupted while values were not finite");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_skipped_step_harms_nothing),
        cmocka_unit_test(the_backward_pass_is_named),
        cmocka_unit_test(steps_that_stay_bad_end_the_run),
        cmocka_unit_test(a_model_that_fails_validation_is_never_saved),
        cmocka_unit_test(an_interrupt_saves_no_bad_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
