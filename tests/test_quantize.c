// Calibration, the ranking of layers and the quantize command, on a detector with known answers.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "infer/calibration.h"
#include "infer/sensitivity.h"
#include "nn/formats/model_file.h"
#include "nn/math/detect.h"
#include "tests/support/results.h"
#include "tests/support/spots.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { IMAGES = 12, RARE_IMAGE = 7, CELL = 8, FILTERS = 8 };
static const char *data, *photos, *sound, *fragile;
static Error error;

// One spot each, and only one of them blue.
static void put_image(const char *split, int number) {
    float left = (float)(CELL * (number % 8)), top = (float)(CELL * (number * 3 % 7));
    Detection spot = {{left, top, left + CELL, top + CELL}, 1, number == RARE_IMAGE ? SPOT_BLUE : SPOT_RED};
    char name[64], line[64];
    snprintf(name, sizeof name, "data/%s/%02d.txt", split, number);
    snprintf(line, sizeof line, "%d %g %g 0.125 0.125\n", spot.class_index, (left + 4) / SPOTS_SIZE,
             (top + 4) / SPOTS_SIZE);
    scratch_text(name, line);
    snprintf(name, sizeof name, "data/%s/%02d.png", split, number);
    spots_write(scratch_path(name), SPOTS_SIZE, SPOTS_SIZE, &spot, 1);
    snprintf(name, sizeof name, "photos/%02d.png", number);
    spots_write(scratch_path(name), SPOTS_SIZE, SPOTS_SIZE, &spot, 1);
}

// The same answers, but objectness also takes the difference of two huge equal channels, beside which its own weights
// round to zero.
static Model *fragile_model(void) {
    Model *model = spots_model();
    for (int i = 0; i < 2; i++) {
        values_named(model, "colours.conv.bias")[2 + i] = 1;
        values_named(model, "detect.m.0.weight")[FIELD_OBJECT * FILTERS + 2 + i] = i ? 16384 : -16384;
    }
    return model;
}

static const char *saved(Model *model, const char *name) {
    assert_true(model_write(model, scratch_path(name), &error));
    model_free(model);
    return scratch_path(name);
}

static int make_inputs(void **state) {
    (void)state;
    data = scratch_path("data");
    photos = scratch_path("photos");
    assert_true(folder_create(photos, &error));
    scratch_text("data/classes.txt", "red\nblue\n");
    for (int i = 0; i < IMAGES; i++)
        put_image(i < 8 ? "train" : i < 11 ? "val" : "test", i);
    sound = saved(spots_model(), "sound.safetensors");
    fragile = saved(fragile_model(), "fragile.safetensors");
    return 0;
}

static void need_int8(void) {
    Device *device = cpu_open(1, NULL, &error);
    bool able = device->takes_integers;
    device->close(device);
    if (able)
        return;
    assert_contains(RUN_ESPALIER("quantize", sound, "--data", data, "--out", scratch_path("none")).err, "AVX2");
    skip();
}

static void assert_fails(Outcome outcome, int status, const char *cause) {
    assert_int_equal(outcome.status, status);
    assert_contains(outcome.err, cause);
}

static int node_named(const Model *model, const char *start) {
    int index = 0;
    while (model->graph.nodes[index].kind != OP_CONV || !text_starts_with(model->graph.nodes[index].name, start))
        index++;
    return index;
}

static void a_small_sample_has_the_rare_class(void **state) {
    (void)state;
    Dataset *dataset = dataset_open(data, &(DatasetOptions){0}, &error);
    Subset training = subset_of_split(dataset, SPLIT_TRAIN);
    for (uint64_t seed = 0; seed < 8; seed++) {
        Subset order = calibration_order(&training, seed);
        const Sample *samples = dataset->samples;
        assert_int_equal(samples[order.indices[0]].labels->class_index + samples[order.indices[1]].labels->class_index,
                         SPOT_RED + SPOT_BLUE);
        unsigned present = 0;
        for (int i = 0; i < order.count; i++)
            present |= 1U << (order.indices[i] - training.indices[0]);
        assert_int_equal(present, 0xFF);
        free(order.indices);
    }
    free(training.indices);
    dataset_free(dataset);
}

static void spreads_cover_each_channel_and_the_fragile_layer_ranks_first(void **state) {
    (void)state;
    Dataset *dataset = dataset_open(data, &(DatasetOptions){0}, &error);
    Subset training = subset_of_split(dataset, SPLIT_TRAIN);
    Device *device = reference_open();
    Model *model = fragile_model(), *calibrated = calibrate(device, TYPE_F32, model, &training, &error);
    assert_int_equal(model_int8_count(calibrated), 2);
    const Spread *pixels = calibrated->spreads[node_named(model, "colours")];
    assert_true(pixels[1].low == 0 && pixels[1].high == 1);
    assert_float_equal(pixels[1].mean, 90 / 255.0F * 63 / 64, 1e-5F);
    const Spread *colours = calibrated->spreads[node_named(model, "detect")];
    for (int spot = SPOT_RED; spot <= SPOT_BLUE; spot++) {
        assert_true(colours[spot].low == 0 && colours[spot].high > 1 && colours[spot].high < 2);
        assert_float_equal(colours[spot].mean, (spot == SPOT_RED ? 7 : 1) / (8 * 64.0F), 1e-5F);
    }
    assert_float_equal(colours[SPOT_BLUE].high, 1 + sqrtf(7) / 8, 1e-5F); // peaks of 1 in one image and 0 in seven
    assert_float_equal(colours[FILTERS - 1].high, 1, 1e-5F);              // it never fires
    int count;
    Sensitivity *groups = sensitivity_rank(device, TYPE_F32, calibrated, &training, &count, &error);
    assert_int_equal(count, 2);
    assert_int_equal(groups[0].input, model->graph.nodes[node_named(model, "detect")].inputs[0]);
    assert_true(groups[0].harm > 1 && groups[1].harm < 0.01);
    free(groups);
    model_free(calibrated);
    model_free(model);
    device->close(device);
    free(training.indices);
    dataset_free(dataset);
}

static void a_sound_model_runs_wholly_in_int8(void **state) {
    (void)state;
    need_int8();
    const char *out = scratch_path("whole.safetensors");
    json_t *result = result_of(RUN_ESPALIER("quantize", sound, "--data", data, "--out", out, "--json"));
    assert_int_equal(figure(result, NULL, "int8_convolutions"), 2);
    assert_int_equal(figure(result, NULL, "calibration_images"), 8);
    assert_int_equal(figure(result, NULL, "images"), 3);
    assert_true(json_is_true(json_object_get(result, "held_out")));
    assert_true(figure(result, "after", "map50") > 0.99 && figure(result, "after", "latency_ms") > 0);
    json_decref(result);
    assert_contains(RUN_ESPALIER("info", out).out, "int8        2 convolutions");
    assert_contains(RUN_ESPALIER("bench", out, "--steps", "1", "--device", "cpu").out, "batch 1, int8");
    assert_contains(RUN_ESPALIER("bench", out, "--steps", "1", "--precision", "f32").out, "batch 1, f32");
    assert_fails(RUN_ESPALIER("quantize", sound, "--data", data, "--out", out), 1, "--overwrite");
}

static void a_fragile_layer_stays_float_unless_the_drop_is_allowed(void **state) {
    (void)state;
    need_int8();
    const char *out = scratch_path("mixed.safetensors");
    Outcome outcome = RUN_ESPALIER("quantize", fragile, "--data", data, "--out", out, "--precision", "f32");
    assert_contains(outcome.out, "mAP50            1.000     1.000");
    assert_contains(outcome.out, "1 of 2 convolutions\nkept in float  detect");
    json_t *result = result_of(RUN_ESPALIER("quantize", out, "--data", data, "--out", out, "--overwrite", "--max-drop",
                                            "1", "--precision", "f32", "--json"));
    assert_int_equal(figure(result, NULL, "int8_convolutions"), 2);
    assert_true(figure(result, "before", "map50") > 0.99 && figure(result, "after", "map50") < 0.5);
    json_t *rounded = result_of(RUN_ESPALIER("eval", out, data, "--precision", "int8", "--json"));
    json_t *exact = result_of(RUN_ESPALIER("eval", out, data, "--precision", "f32", "--json"));
    assert_true(json_is_true(json_object_get(rounded, "int8")) && figure(rounded, NULL, "map50") < 0.5);
    assert_true(json_is_false(json_object_get(exact, "int8")) && figure(exact, NULL, "map50") > 0.99);
    json_decref(result);
    json_decref(rounded);
    json_decref(exact);
}

static void photos_without_labels_steer_by_agreement(void **state) {
    (void)state;
    need_int8();
    json_t *result = result_of(RUN_ESPALIER("quantize", fragile, "--data", photos, "--out",
                                            scratch_path("agreed.safetensors"), "--precision", "f32", "--json"));
    assert_int_equal(figure(result, NULL, "int8_convolutions"), 1);
    assert_int_equal(figure(result, NULL, "images"), IMAGES / 3);
    assert_true(figure(result, "after", "agreement") > 0.99);
    assert_null(json_object_get(json_object_get(result, "after"), "map50"));
    json_decref(result);
    assert_fails(RUN_ESPALIER("quantize", sound, "--data", photos, "--out", scratch_path("photos/a")), 1, "inside");
    assert_true(folder_create(scratch_path("blank"), &error));
    spots_write(scratch_path("blank/a.png"), SPOTS_SIZE, SPOTS_SIZE, NULL, 0);
    assert_fails(RUN_ESPALIER("quantize", sound, "--data", scratch_path("blank"), "--out", scratch_path("b")), 1,
                 "finds nothing");
}

static const char *with_one_int8_layer(void) {
    Model *model = spots_model();
    model_set_spreads(model, node_named(model, "colours"), (Spread[]){{0, 1, 0}, {0, 1, 0}, {0, 1, 0}});
    return saved(model, "marked.safetensors");
}

static void reports_and_heat_maps_say_which_weights_ran(void **state) {
    (void)state;
    need_int8();
    const char *path = with_one_int8_layer();
    assert_contains(RUN_ESPALIER("gradcam", path, photos, "--out", scratch_path("maps")).err, "its float weights");
    Outcome outcome = RUN_ESPALIER("report", path, "--data", data, "--out", scratch_path("page"), "--device", "cpu");
    assert_int_equal(outcome.status, 0);
    char *page = file_read_text(scratch_path("page/report.html"), 1 << 24, &error);
    assert_contains(page, "is scored with 1 of its convolutions in int8");
    free(page);
}

static void training_drops_the_calibration(void **state) {
    (void)state;
    const char *path = with_one_int8_layer();
    Outcome outcome = RUN_ESPALIER("finetune", path, data, "--out", scratch_path("run"), "--teacher", path, "--epochs",
                                   "1", "--batch", "4");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "quantize the result again");
    Model *model = model_read(scratch_path("run/best.safetensors"), &error);
    assert_null(model->spreads);
    model_free(model);
}

static void wrong_requests_name_the_remedy(void **state) {
    (void)state;
    assert_fails(RUN_ESPALIER("quantize", sound, "--out", scratch_path("x")), 2, "--data");
    assert_fails(RUN_ESPALIER("quantize", sound, "--data", data, "--out", scratch_path("x.weights")), 2,
                 ".safetensors");
    assert_fails(RUN_ESPALIER("bench", sound, "--mode", "train", "--precision", "int8"), 2, "inference");
    need_int8();
    assert_fails(RUN_ESPALIER("detect", sound, photos, "--precision", "int8"), 1, "espalier quantize");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_sample_has_the_rare_class),
        cmocka_unit_test(spreads_cover_each_channel_and_the_fragile_layer_ranks_first),
        cmocka_unit_test(a_sound_model_runs_wholly_in_int8),
        cmocka_unit_test(a_fragile_layer_stays_float_unless_the_drop_is_allowed),
        cmocka_unit_test(photos_without_labels_steer_by_agreement),
        cmocka_unit_test(reports_and_heat_maps_say_which_weights_ran),
        cmocka_unit_test(training_drops_the_calibration),
        cmocka_unit_test(wrong_requests_name_the_remedy),
    };
    return cmocka_run_group_tests(tests, make_inputs, NULL);
}
