#include "base/memory.h"
#include "tests/support/scratch.h"
#include "train/history.h"
#include "train/run.h"
#include "train/schedule.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <zlib.h>

#include <cmocka.h>

static Error error;

static Recipe reference(void) {
    Recipe recipe = recipe_defaults();
    assert_true(recipe_read(&recipe, "cfg/reference.cfg", &error));
    return recipe;
}

static void the_papers_recipes_start_from_the_reference(void **state) {
    (void)state;
    Recipe stock = reference(), orchard = recipe_defaults(), zanthoxylum = recipe_defaults();
    assert_true(recipe_read(&orchard, "cfg/orchard-recipe.cfg", &error));
    assert_true(recipe_read(&zanthoxylum, "cfg/zanthoxylum-recipe.cfg", &error));
    assert_true(orchard.size == 608 && orchard.batch == 4 && orchard.nominal_batch == stock.nominal_batch);
    assert_true(zanthoxylum.keep_every == 1 && zanthoxylum.curve == CURVE_COSINE);
    assert_float_equal(zanthoxylum.box_gain, 0.3f * stock.box_gain, 1e-7);
    assert_float_equal(zanthoxylum.object_gain, 0.4f * stock.object_gain, 1e-7);
    assert_float_equal(zanthoxylum.class_gain, 0.3f * stock.class_gain, 1e-7);
}

static void a_printed_recipe_reads_back_the_same(void **state) {
    (void)state;
    Recipe recipe = recipe_defaults(), again = recipe_defaults();
    recipe_set_optimizer(&recipe, OPTIMIZER_ADAMW);
    recipe.rate = 1.0f / 3;
    recipe.augmentation.perspective = 0.001f;
    recipe.augmentation.scale = 0.95f;
    recipe.seed = 2147483647;
    recipe.score = SCORE_SHARE; // the last of its choices
    recipe.sync_bn = SYNC_BN_OFF;
    recipe.sparsity = SPARSITY_AUTO;
    assert_true(recipe_set_freeze(&recipe, "stem..down8, pool32", &error));
    assert_string_equal(recipe_difference(&recipe, &again), "seed");
    char *text = recipe_print(&recipe);
    assert_true(recipe_read(&again, scratch_text("printed.cfg", text), &error));
    free(text);
    assert_null(recipe_difference(&recipe, &again));
    assert_true(again.rate == recipe.rate);
    assert_string_equal(again.freeze, "stem..down8, pool32");
}

// Checkpoints are signed with the identity, so every version must give this one for the keys that the first had.
static void later_keys_leave_an_earlier_recipe_as_it_was(void **state) {
    (void)state;
    Recipe recipe = reference(), again = recipe_defaults();
    char *text = recipe_identity(&recipe);
    assert_int_equal(crc32_z(0, (const Bytef *)text, strlen(text)), 0xeee13c8c);
    again.length = 2;
    assert_true(recipe_read_printed(&again, scratch_text("earlier.cfg", text), &error));
    assert_null(recipe_difference(&recipe, &again));
    free(text);
}

static void adamw_brings_its_rate_unless_one_is_given(void **state) {
    (void)state;
    Recipe plain = recipe_defaults(), given = plain;
    assert_true(recipe_read(&plain, scratch_text("plain.cfg", "[optimizer]\nkind=adamw\n"), &error));
    assert_true(recipe_read(&given, scratch_text("given.cfg", "[optimizer]\nrate=0.02\nkind=adamw\n"), &error));
    assert_true(plain.rate == 0.001f && plain.warmup_bias_rate == 0 && given.rate == 0.02f);
}

static void slips_name_their_line(void **state) {
    (void)state;
    const char *const cases[][3] = {{"[augment]\n\nmosiac=0\n", "bad.cfg:3", "mosaic"},
                                    {"[augmentation]\nmosaic=0\n", "bad.cfg:1", "[augment]"},
                                    {"[optimizer]\nrate=-1\n", "bad.cfg:2", "rate"},
                                    {"[loss]\nbalance=4,-1\n", "bad.cfg:2", "negative"},
                                    {"[sparsity]\nlambda=lots\n", "bad.cfg:2", "'auto'"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Recipe recipe = recipe_defaults();
        assert_false(recipe_read(&recipe, scratch_text("bad.cfg", cases[i][0]), &error));
        assert_contains(error.message, cases[i][1]);
        assert_contains(error.message, cases[i][2]);
    }
}

static void gains_follow_size_classes_and_levels(void **state) {
    (void)state;
    Recipe recipe = reference();
    LossSettings loss = recipe_loss(&recipe, &(Heads){.level_count = 2, .class_count = 8}, 320);
    assert_float_equal(loss.box_gain, 0.075, 1e-7);
    assert_float_equal(loss.object_gain, 0.375, 1e-7);
    assert_float_equal(loss.class_gain, 0.075, 1e-7);
    assert_float_equal(loss.balance[0], 4, 0);
}

static StepSettings step_at(const Recipe *recipe, int batches, int position) {
    Schedule schedule = schedule_start(recipe, batches);
    for (int i = 0; i < position; i++)
        schedule_next(&schedule);
    return schedule_next(&schedule);
}

static void rates_warm_up_and_fall(void **state) {
    (void)state;
    Recipe recipe = reference();
    StepSettings first = step_at(&recipe, 10, 0), half = step_at(&recipe, 10, 50), late = step_at(&recipe, 10, 750);
    assert_true(first.apply && first.restart && first.rates[GROUP_WEIGHTS] == 0 && first.rates[GROUP_BIASES] == 0.1f);
    assert_float_equal(first.average_decay, 0.9999 * (1 - exp(-1 / 2000.0)), 1e-9);
    assert_float_equal(half.rates[GROUP_GAMMAS], 0.5 * 0.009505, 1e-8); // the warm-up is 100 batches, not 3 epochs
    assert_float_equal(half.rates[GROUP_BIASES], 0.5 * (0.1 + 0.009505), 1e-8);
    assert_float_equal(half.momentum, 0.8685, 1e-6);
    assert_float_equal(late.rates[GROUP_BIASES], 0.002575, 1e-8);
    assert_float_equal(late.decay, 0.0005, 1e-9);
    recipe.curve = CURVE_COSINE;
    recipe.batch = 24;
    late = step_at(&recipe, 10, 750);
    assert_float_equal(late.rates[GROUP_WEIGHTS], 0.0001 + 0.0099 * (1 - sqrt(0.5)) / 2, 1e-8);
    assert_float_equal(late.decay, 0.0005 * 72 / 64, 1e-9);
}

static void the_average_can_reach_back_over_a_share_of_the_run(void **state) {
    (void)state;
    Recipe recipe = reference();
    recipe.nominal_batch = recipe.batch;
    recipe.average_share = 0.05f;
    assert_float_equal(step_at(&recipe, 10, 399).average_decay, 0.9999 * (1 - 1.0 / 20), 1e-6);
}

static void gradients_add_up_to_the_nominal_batch(void **state) {
    (void)state;
    Recipe recipe = reference();
    recipe.warmup_epochs = 0;
    recipe.warmup_batches = 0;
    Schedule schedule = schedule_start(&recipe, 6);
    const char *restarts = "x...x.x.x...", *steps = "...x...x...x";
    for (int i = 0; i < 12; i++) {
        StepSettings step = schedule_next(&schedule);
        assert_int_equal(step.restart, restarts[i] == 'x');
        assert_int_equal(step.apply, steps[i] == 'x');
    }
    // An epoch that is shorter than the nominal batch still takes a step.
    assert_float_equal(schedule_travel(schedule_start(&recipe, 2), 2), (0.01 + 0.009901) / 0.063, 1e-5);
}

static void mosaic_ends_for_the_plain_epochs(void **state) {
    (void)state;
    Recipe recipe = reference();
    recipe.plain_share = 0.1f;
    assert_true(schedule_augmentation(&recipe, 89).mosaic == 1 && schedule_augmentation(&recipe, 90).mosaic == 0);
}

static void small_data_gets_more_epochs(void **state) {
    (void)state;
    RunRequest scratch = {.recipe = recipe_defaults()}, pretrained = {.recipe = scratch.recipe, .weights = "any"};
    assert_int_equal(run_epochs_for(&pretrained, 205, 1), 120);
    assert_int_equal(run_epochs_for(&scratch, 205, 1), 240);
    assert_int_equal(run_epochs_for(&pretrained, 1, 1), 300);
    assert_int_equal(run_epochs_for(&pretrained, 100000, 1), 60);
    pretrained.recipe.length = 0.25f;
    assert_int_equal(run_epochs_for(&pretrained, 205, 0.5), 15);
    pretrained.recipe.length = 0.01f;
    assert_int_equal(run_epochs_for(&pretrained, 205, 0.25), 1);
}

static void the_quick_recipe_scales_with_the_data(void **state) {
    (void)state;
    RunRequest request = {.recipe = recipe_defaults(), .weights = "any"};
    assert_true(recipe_read(&request.recipe, "cfg/quick.cfg", &error));
    assert_int_equal(request.recipe.epochs, 0);
    assert_int_equal(run_epochs_for(&request, 200, 0.5), 20);
    assert_int_equal(run_epochs_for(&request, 2000, 0.5), 10);
}

static void a_history_survives_as_text(void **state) {
    (void)state;
    Epoch epochs[3] = {{{[MEASURE_MAP50] = 0.1, [MEASURE_MAP50_95] = 1.0 / 3}},
                       {{[MEASURE_BOX_LOSS] = NAN, [MEASURE_MAP50] = 0.9, [MEASURE_RATE] = -1.2345678901234567e-300}},
                       {{[MEASURE_MAP50_95] = 0.2}}};
    char *text = history_print(&(History){epochs, 3});
    History history;
    assert_true(history_parse(text, &history));
    assert_int_equal(history.count, 3);
    assert_memory_equal(history.epochs, epochs, sizeof epochs);
    assert_int_equal(history_best(&history, 0), 0);
    assert_int_equal(history_best(&history, 1), 2);
    assert_int_equal(history_best(&history, 3), -1);
    free(history.epochs);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_papers_recipes_start_from_the_reference),
        cmocka_unit_test(a_printed_recipe_reads_back_the_same),
        cmocka_unit_test(later_keys_leave_an_earlier_recipe_as_it_was),
        cmocka_unit_test(adamw_brings_its_rate_unless_one_is_given),
        cmocka_unit_test(slips_name_their_line),
        cmocka_unit_test(gains_follow_size_classes_and_levels),
        cmocka_unit_test(rates_warm_up_and_fall),
        cmocka_unit_test(the_average_can_reach_back_over_a_share_of_the_run),
        cmocka_unit_test(gradients_add_up_to_the_nominal_batch),
        cmocka_unit_test(mosaic_ends_for_the_plain_epochs),
        cmocka_unit_test(small_data_gets_more_epochs),
        cmocka_unit_test(the_quick_recipe_scales_with_the_data),
        cmocka_unit_test(a_history_survives_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
