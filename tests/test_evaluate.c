#include "base/memory.h"
#include "base/text.h"
#include "infer/evaluate.h"
#include "tests/support/scratch.h"
#include "tests/support/spots.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { IMAGES = 14, SHAPES = 3 };

// The CPU, with its calls counted.
static Device *device, plain;
static int programs_built, programs_alive, most_alive;
static size_t free_memory;
static uint64_t last_key;

static Program *counted_compile(Device *self, const Context *context, const Call *calls, int count, Error *error) {
    programs_built++;
    programs_alive++;
    most_alive = GREATER(most_alive, programs_alive);
    return plain.compile(self, context, calls, count, error);
}

static void counted_free(Program *program) {
    programs_alive--;
    plain.free_program(program);
}

static bool noted_compose(Device *self, const Composition *compositions, View pixels, Error *error) {
    last_key = compositions->scenes[0].tiles[0].key;
    return plain.compose(self, compositions, pixels, error);
}

static size_t limited_memory(Device *self) {
    return free_memory ? free_memory : plain.free_bytes(self);
}

static Model *model;
static Sample samples[IMAGES];
static Label labels[IMAGES][2];
static char *class_names[2];
static Dataset dataset;
static Subset all;
static Error error;

// Images at twice the model's size, in three shapes, with a red spot each and a blue one that only half of them show.
// The data numbers its classes the other way round.
static int start(void **state) {
    (void)state;
    device = cpu_open(2, NULL, &error);
    plain = *device;
    device->compile = counted_compile;
    device->free_program = counted_free;
    device->compose = noted_compose;
    device->free_bytes = limited_memory;
    programs_built = most_alive = 0;
    free_memory = 0;
    model = spots_model();
    for (int i = 0; i < IMAGES; i++) {
        // A height of 88 is padded by 4 pixels above.
        int height = (int[SHAPES]){128, 88, 64}[i % SHAPES];
        float top = height == 88 ? 12 : 16, left = 16.0F * (float)(i % 7);
        Detection spots[] = {{{left, top, left + 16, top + 16}, 0, SPOT_RED},
                             {{112, top + 16, 128, top + 32}, 0, SPOT_BLUE}};
        char *name = text_format("%02d.png", i), *path = (char *)scratch_path(name);
        spots_write(path, 128, height, spots, 1 + i % 2);
        labels[i][0] = (Label){.box = spots[0].box, .class_index = 1};
        labels[i][1] = (Label){.box = spots[1].box, .class_index = 0};
        samples[i] = (Sample){.path = path, .width = 128, .height = height, .labels = labels[i], .label_count = 2};
        free(name);
    }
    class_names[0] = "Blue";
    class_names[1] = "red";
    dataset = (Dataset){
        .root = "spots", .samples = samples, .sample_count = IMAGES, .class_names = class_names, .class_count = 2};
    all = subset_of_all(&dataset);
    return 0;
}

static int finish(void **state) {
    (void)state;
    assert_int_equal(programs_alive, 0);
    free(all.indices);
    model_free(model);
    device->close(device);
    return 0;
}

static Evaluator *create(size_t cache_bytes) {
    EvaluatorOptions options = evaluator_defaults(SPOTS_SIZE, TYPE_F32);
    options.protocol = PROTOCOL_VOC;
    options.cache_bytes = cache_bytes;
    return evaluator_create(device, model, &all, &options, &error);
}

static void expect_scores(Evaluator *evaluator, const float *values, double red, double blue) {
    Evaluation evaluation;
    if (!evaluator_run(evaluator, values, &evaluation, &error))
        fail_msg("%s", error.message);
    assert_int_equal(evaluation.image_count, IMAGES);
    assert_float_equal(evaluation.classes[SPOT_RED].map50_95, red, 1e-6);
    assert_float_equal(evaluation.classes[SPOT_BLUE].map50_95, blue, 1e-6);
    free(evaluation.classes);
}

static void scores_do_not_depend_on_the_batch_or_the_cache(void **state) {
    (void)state;
    for (device->inference_batch = 1; device->inference_batch <= 8; device->inference_batch *= 2)
        for (size_t cache = 0; cache <= 200000; cache += 50000) {
            Evaluator *evaluator = create(cache);
            expect_scores(evaluator, model->values, 1, 0.5);
            expect_scores(evaluator, model->values, 1, 0.5);
            evaluator_free(evaluator);
        }
}

static void later_runs_take_new_values_without_building_or_reading(void **state) {
    (void)state;
    Model *blind = model_copy(model);
    values_named(blind, "detect.m.0.weight")[(BOX_FIELDS - 1) * 8 + SPOT_RED] = 0;
    Evaluator *evaluator = create(1 << 20);
    expect_scores(evaluator, blind->values, 0, 0.5);
    for (int i = 0; i < IMAGES; i++)
        assert_int_equal(unlink(samples[i].path), 0);
    expect_scores(evaluator, model->values, 1, 0.5);
    expect_scores(evaluator, blind->values, 0, 0.5);
    assert_int_equal(programs_built, SHAPES);
    evaluator_free(evaluator);
    model_free(blind);
}

static void engines_are_dropped_when_memory_is_short(void **state) {
    (void)state;
    EngineOptions options = {.purpose = PURPOSE_DETECT, .batch = 1, .height = SPOTS_SIZE, .width = SPOTS_SIZE};
    options.detect = (DetectSettings){.most_candidates = 30000, .most_detections = 300};
    assert_true(engine_measure(device, model, &options, &free_memory, &error));
    free_memory *= 12; // an eighth of that holds one engine besides the first
    device->inference_batch = 1;
    Evaluator *evaluator = create(0);
    for (int run = 0; run < 3; run++)
        expect_scores(evaluator, model->values, 1, 0.5);
    assert_int_equal(most_alive, 2);
    assert_in_range(programs_built, SHAPES, 3 * SHAPES - 2);
    evaluator_free(evaluator);
}

static void a_single_evaluation_keeps_nothing(void **state) {
    (void)state;
    EvaluatorOptions options = evaluator_defaults(SPOTS_SIZE, TYPE_F32);
    Evaluation evaluation;
    assert_true(evaluate(device, model, &all, &options, &evaluation, &error));
    assert_float_equal(evaluation.all.map50, (1 + 51 / 101.0) / 2, 1e-6);
    assert_int_equal(most_alive, 1);
    assert_int_equal(last_key, 0);
    free(evaluation.classes);
}

static void only_cached_images_have_keys_and_no_two_evaluators_share_one(void **state) {
    (void)state;
    const size_t caches[] = {0, 1 << 20, 1 << 20};
    uint64_t keys[3];
    for (int i = 0; i < 3; i++) {
        Evaluator *evaluator = create(caches[i]);
        expect_scores(evaluator, model->values, 1, 0.5);
        keys[i] = last_key;
        expect_scores(evaluator, model->values, 1, 0.5);
        assert_int_equal(last_key, keys[i]);
        evaluator_free(evaluator);
    }
    assert_int_equal(keys[0], 0);
    assert_true(keys[1] && keys[2] >= keys[1] + IMAGES);
}

static void a_broken_image_is_named(void **state) {
    (void)state;
    device->inference_batch = 4;
    scratch_text("04.png", "no picture");
    Evaluator *evaluator = create(20000);
    Evaluation evaluation;
    assert_false(evaluator_run(evaluator, model->values, &evaluation, &error));
    assert_contains(error.message, "04.png");
    evaluator_free(evaluator);
}

static void classes_must_match_by_name(void **state) {
    (void)state;
    class_names[0] = "trunk";
    Evaluator *evaluator = create(0);
    expect_scores(evaluator, model->values, 1, 0);
    evaluator_free(evaluator);
    class_names[1] = "person";
    assert_null(create(0));
    assert_contains(error.message, "(trunk, person) is among the model's (red, blue)");
}

static Evaluation with_loss(const LossSettings *loss, const Subset *subset, int batch) {
    EvaluatorOptions options = evaluator_defaults(SPOTS_SIZE, TYPE_F32);
    options.loss = loss;
    device->inference_batch = batch;
    Evaluation evaluation;
    assert_true(evaluate(device, model, subset, &options, &evaluation, &error));
    free(evaluation.classes);
    return evaluation;
}

static void the_loss_is_that_of_training_whatever_the_batch(void **state) {
    (void)state;
    LossSettings loss = {.box_gain = 0.05F, .object_gain = 1, .class_gain = 0.5F, .balance = {4}, .anchor_ratio = 4};
    EngineOptions options = {.purpose = PURPOSE_TRAIN,
                             .batch = 1,
                             .height = SPOTS_SIZE,
                             .width = SPOTS_SIZE,
                             .loss = loss,
                             .most_targets = 2};
    Engine *engine = engine_create(device, model, &options, &error);
    Photo photo;
    Totals totals;
    assert_true(photo_read(samples[0].path, model, SPOTS_SIZE, false, &photo, &error));
    Target targets[] = {{{0, 8, 11, 16}, SPOT_RED, 0}, {{56, 16, 64, 24}, SPOT_BLUE, 0}};
    assert_true(engine_write_pixels(engine, photo.scaled.pixels, &error) &&
                engine_set_targets(engine, targets, 2, &error) && engine_run(engine, &error) &&
                engine_read_totals(engine, &totals, &error));
    engine_free(engine);
    photo_free(&photo);
    labels[0][0].box.right = 22;
    Evaluation first = with_loss(&loss, &(Subset){&dataset, all.indices, 1}, 1);
    samples[1].label_count = 0; // alone in its batch, it would pull a mean of batches down
    Evaluation singly = with_loss(&loss, &all, 1), batched = with_loss(&loss, &all, 3);
    for (int term = 0; term < 3; term++) {
        assert_true(totals.losses[term] > 0.001);
        assert_float_equal(first.losses[term] / totals.losses[term], 1, 1e-5);
        assert_float_equal(batched.losses[term] / singly.losses[term], 1, 1e-3);
    }
    assert_true(batched.all.map50_95 == with_loss(NULL, &all, 3).all.map50_95);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_loss_is_that_of_training_whatever_the_batch, start, finish),
        cmocka_unit_test_setup_teardown(scores_do_not_depend_on_the_batch_or_the_cache, start, finish),
        cmocka_unit_test_setup_teardown(later_runs_take_new_values_without_building_or_reading, start, finish),
        cmocka_unit_test_setup_teardown(engines_are_dropped_when_memory_is_short, start, finish),
        cmocka_unit_test_setup_teardown(only_cached_images_have_keys_and_no_two_evaluators_share_one, start, finish),
        cmocka_unit_test_setup_teardown(a_single_evaluation_keeps_nothing, start, finish),
        cmocka_unit_test_setup_teardown(a_broken_image_is_named, start, finish),
        cmocka_unit_test_setup_teardown(classes_must_match_by_name, start, finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
