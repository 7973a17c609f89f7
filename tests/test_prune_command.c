// The prune and anchors commands, and the re-estimation of statistics, on a small synthetic orchard.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/loader.h"
#include "nn/formats/model_file.h"
#include "prune/prune.h"
#include "tests/support/results.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 64 };
static const char *data, *dense;
static Error error;

static Model *build(const char *text) {
    Cfg *cfg = cfg_parse(text, "test.cfg", &error);
    Model *model = cfg ? model_build(cfg, 2, (char *[]){"person", "trunk"}, &error) : NULL;
    assert_non_null(model);
    cfg_free(cfg);
    model_initialize(model, 0);
    return model;
}

static int make_inputs(void **state) {
    (void)state;
    data = scratch_path("orchard");
    dense = scratch_path("dense.safetensors");
    assert_int_equal(RUN_ESPALIER("synth", data, "--count", "8", "--size", "256").status, 0);
    Model *model = build("[net]\nsize=64\n[conv]\nname=stem\nfilters=16\nsize=3\nstride=8\n"
                         "[conv]\nname=last\nfilters=24\nsize=3\n[yolo]\nanchors=4,16, 8,30\n");
    assert_true(model_write(model, dense, &error));
    model_free(model);
    return 0;
}

static float *values_of(Model *model, const char *name) {
    return model->values + model->graph.parameters[graph_find_parameter(&model->graph, name)].offset;
}

static void statistics_become_those_of_augmented_images(void **state) {
    (void)state;
    // The one layer passes each pixel's red through, so its statistics can be had from the pixels.
    Model *model = build("[net]\nsize=64\n[conv]\nname=red\nfilters=8\n[yolo]\nanchors=4,16\n");
    memcpy(values_of(model, "red.conv.weight"), (float[]){1, 0, 0}, 3 * sizeof(float));
    Dataset *dataset = dataset_open(data, &(DatasetOptions){0}, &error);
    Subset samples = subset_of_all(dataset);
    Device *device = cpu_open(1, NULL, &error);
    assert_true(prune_recalibrate(device, TYPE_F32, model, &samples, 0, &error));

    Loader *loader =
        loader_create(&samples, &(LoaderOptions){.size = SIZE, .batch = 512, .seed = 9, .cache_bytes = SIZE_MAX});
    Shape shape = {512, SIZE, SIZE, 3};
    uint8_t *pixels = NEW(uint8_t, shape_count(shape));
    Batch batch;
    assert_true(loader_batch(loader, &DEFAULT_AUGMENTATION, 0, 0, &batch, &error));
    assert_true(device->compose(device, batch.compositions, (View){pixels, shape, 3, TYPE_U8}, &error));
    double mean = 0, square = 0;
    for (size_t i = 0; i < shape_count(shape); i += 3) {
        mean += pixels[i] / 255.0 / shape_rows(shape);
        square += pixels[i] * pixels[i] / 255.0 / 255 / shape_rows(shape);
    }
    double variance = square - mean * mean;
    assert_float_equal(values_of(model, "red.bn.running_mean")[0], mean, 0.02);
    assert_float_equal(values_of(model, "red.bn.running_var")[0], variance, 0.1f * (float)variance);
    assert_true(values_of(model, "red.bn.weight")[0] == 1 && values_of(model, "red.conv.weight")[0] == 1);
    free(pixels);
    loader_free(loader);
    device->close(device);
    free(samples.indices);
    dataset_free(dataset);
    model_free(model);
}

static size_t room, largest_request;
static void *(*allocate_on_cpu)(Device *device, size_t size, Error *error);

static size_t report_room(Device *device) {
    (void)device;
    return room;
}

static void *watch_allocation(Device *device, size_t size, Error *failure) {
    largest_request = GREATER(largest_request, size);
    return allocate_on_cpu(device, size, failure);
}

static void statistics_are_estimated_in_the_memory_that_is_free(void **state) {
    (void)state;
    Dataset *dataset = dataset_open(data, &(DatasetOptions){0}, &error);
    Subset samples = subset_of_all(dataset);
    Device *device = cpu_open(1, NULL, &error);
    allocate_on_cpu = device->allocate;
    device->allocate = watch_allocation;
    device->free_bytes = report_room;
    float means[2];
    room = SIZE_MAX;
    for (int i = 0; i < COUNT_OF(means); i++) {
        Model *model = build("[net]\nsize=64\n[conv]\nname=red\nfilters=8\n[yolo]\nanchors=4,16\n");
        memcpy(values_of(model, "red.conv.weight"), (float[]){1, 0, 0}, 3 * sizeof(float));
        largest_request = 0;
        assert_true(prune_recalibrate(device, TYPE_F32, model, &samples, 0, &error));
        assert_in_range(largest_request, 1, room);
        room = largest_request / 2;
        means[i] = values_of(model, "red.bn.running_mean")[0];
        model_free(model);
    }
    assert_float_equal(means[1], means[0], 0.02);
    device->close(device);
    free(samples.indices);
    dataset_free(dataset);
}

// The statistics of `last` are nothing like those of these images, and must stay so.
static void calibration_corrects_only_what_the_cut_changed(void **state) {
    (void)state;
    Model *model =
        build("[net]\nsize=64\n[conv]\nname=first\nfilters=8\n[conv]\nname=last\nfilters=8\n[yolo]\nanchors=4,16\n");
    // Channels 0 and 1 of `first` are twins. Filter 0 of `last` adds them; filter 1 adds the silent 2 and the live 3.
    memcpy(values_of(model, "first.conv.weight"), (float[]){1, 0, 0, 1, 0, 0}, 6 * sizeof(float));
    memcpy(values_of(model, "last.conv.weight"), (float[16]){1, 1, [10] = 1, 1}, 16 * sizeof(float));
    values_of(model, "first.bn.weight")[2] = 0;
    values_of(model, "first.bn.bias")[2] = 1;
    bool *selected = NEW(bool, model->graph.value_count);
    size_t gammas = values_of(model, "first.bn.weight") - model->values;
    selected[gammas + 1] = selected[gammas + 2] = true;
    Dataset *dataset = dataset_open(data, &(DatasetOptions){0}, &error);
    Subset samples = subset_of_all(dataset);
    Device *device = cpu_open(1, NULL, &error);
    Model *pruned = prune_cut_calibrated(device, TYPE_F32, model, selected, &samples, 0, &error);
    assert_non_null(pruned);
    const float *means = values_of(pruned, "last.bn.running_mean"),
                *variances = values_of(pruned, "last.bn.running_var");
    assert_float_equal(variances[0], 0.25, 2e-3); // the sum was halved
    assert_float_equal(means[0], 0, 2e-3);
    assert_float_equal(variances[1], 1, 1e-4);
    assert_float_equal(means[1], -0.731059, 1e-4); // SiLU(1), as the fold alone gives
    model_free(pruned);
    device->close(device);
    free(samples.indices);
    dataset_free(dataset);
    free(selected);
    model_free(model);
}

static void prune_reports_what_it_wrote(void **state) {
    (void)state;
    const char *out = scratch_path("new/pruned.safetensors");
    Outcome outcome = RUN_ESPALIER("prune", dense, "--out", out, "--score", "gamma", "--json");
    assert_contains(outcome.err, "still in use");
    json_t *result = result_of(outcome), *info = result_of(RUN_ESPALIER("info", out, "--json"));
    assert_int_equal(figure(result, "before", "channels"), 40);
    assert_int_equal(figure(result, "after", "channels"), 36);
    assert_int_equal(figure(result, "after", "parameters"), 12 * 27 + 24 * 12 * 9 + 2 * 36 + 14 * 25);
    assert_true(figure(result, "after", "gflops") == figure(info, NULL, "gflops"));
    size_t bytes;
    free(file_read(out, 1 << 20, &bytes, &error));
    assert_int_equal(figure(result, "after", "bytes"), bytes);
    json_decref(result);
    json_decref(info);
}

static void data_brings_scores_and_new_statistics(void **state) {
    (void)state;
    const char *out = scratch_path("calibrated.safetensors"), *ratios[] = {"0", "0.25"};
    for (int i = 0; i < COUNT_OF(ratios); i++) {
        Outcome outcome =
            RUN_ESPALIER("prune", dense, "--out", out, "--ratio", ratios[i], "--data", data, "--overwrite");
        assert_int_equal(outcome.status, 0);
        assert_contains(outcome.out, "mAP50-95");
        Model *model = model_read(out, &error);
        assert_int_equal(values_of(model, "last.bn.running_var")[0] != 1, i);
        model_free(model);
    }
}

static void every_score_reaches_the_goal_in_rounds(void **state) {
    (void)state;
    const char *const scores[] = {"gamma", "magnitude", "taylor", "share"}, *out = scratch_path("scored.safetensors");
    for (int i = 0; i < COUNT_OF(scores); i++) {
        json_t *result = result_of(RUN_ESPALIER("prune", dense, "--out", out, "--flops", "0.5", "--rounds", "2",
                                                "--score", scores[i], "--data", data, "--overwrite", "--json"));
        assert_true(figure(result, "after", "gflops") <= 0.5 * figure(result, "before", "gflops"));
        assert_true(figure(result, "after", "latency_ms") > 0);
        json_t *info = result_of(RUN_ESPALIER("info", scratch_path("scored.cfg"), "--classes", "2", "--json"));
        assert_int_equal(figure(info, NULL, "parameters"), figure(result, "after", "parameters"));
        json_decref(info);
        json_decref(result);
    }
}

// Timings vary, so what is checked is that a measured table covers the model and comes back from its file.
static void a_latency_table_is_measured_and_kept(void **state) {
    (void)state;
    Model *model = model_read(dense, &error);
    Device *device = cpu_open(1, NULL, &error);
    Latencies measured, read;
    Goal goal = {.kind = GOAL_SPEEDUP, .value = 1}, again = goal;
    const char *path = scratch_path("latency.cfg");
    assert_true(prune_settle_goal(&goal, device, TYPE_F32, model, path, &measured, &error));
    assert_true(prune_settle_goal(&again, device, TYPE_F32, model, path, &read, &error));
    assert_true(goal.reference > 0 && goal.reference == again.reference);
    assert_true(latencies_are_of(&read, device, TYPE_F32) && !latencies_are_of(&read, device, TYPE_BF16));
    latencies_free(&read);
    model->size *= 2;
    assert_false(latencies_read(path, model, &read, &error));
    assert_contains(error.message, "measured at size 64");
    latencies_free(&read);
    latencies_free(&measured);
    device->close(device);
    model_free(model);
}

static void a_sweep_plots_and_writes_no_model(void **state) {
    (void)state;
    const char *plot = scratch_path("sweep.svg");
    json_t *result = result_of(RUN_ESPALIER("prune", dense, "--sweep", "--data", data, "--out", plot, "--json"));
    json_t *cuts = json_object_get(result, "cuts");
    assert_int_equal(json_array_size(cuts), 9);
    for (int i = 1; i < 9; i++)
        assert_true(figure(json_array_get(cuts, i), NULL, "gflops") <=
                    (1.001 - 0.1 * i) * figure(json_array_get(cuts, 0), NULL, "gflops"));
    assert_true(file_exists(plot));
    json_decref(result);
}

static void assert_refused(Outcome outcome, int status, const char *cause) {
    assert_int_equal(outcome.status, status);
    assert_contains(outcome.err, cause);
    assert_string_equal(outcome.out, "");
}

static void mistakes_are_refused(void **state) {
    (void)state;
    const char *out = scratch_path("refused.safetensors"), *inside = scratch_path("orchard/plot.png");
    assert_refused(RUN_ESPALIER("prune", dense), 2, "--out");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--ratio", "10"), 2, "from 0 to 1");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--ratio", "1"), 1,
                   "the most that can be reached is --ratio 0.95");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--size", "60"), 1, "use 56 or 64");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--ratio", "0.1", "--flops", "0.5"), 2, "two goals");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--score", "taylor"), 2, "--data");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--sweep", "--data", data), 2, ".png");
    const char *table = scratch_path("./refused.cfg");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--latency", table), 2, "--speedup");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", out, "--latency", table, "--speedup", "1", "--overwrite"), 1,
                   "both the latency table");
    assert_refused(RUN_ESPALIER("prune", dense, "--sweep", "--data", data, "--flops", "0.5"), 2, "leave out --flops");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", dense), 1, "--overwrite");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", data), 1, "is a folder");
    assert_refused(RUN_ESPALIER("prune", dense, "--out", inside, "--data", data), 1, "inside the data set");
    assert_refused(RUN_ESPALIER("anchors", data, "--out", inside), 1, "inside the data set");
    assert_false(file_exists(out) || file_exists(inside));
}

static void the_printed_anchors_paste_into_a_cfg(void **state) {
    (void)state;
    const char *plot = scratch_path("anchors.png");
    Outcome outcome = RUN_ESPALIER("anchors", data, "--count", "3", "--size", "320", "--out", plot);
    assert_contains(outcome.out, "anchors=");
    assert_true(file_exists(plot));
    char *text = text_format("[net]\nsize=320\n[conv]\nfilters=8\n[yolo]\n%s", strstr(outcome.out, "anchors="));
    json_t *result = result_of(RUN_ESPALIER("anchors", data, "--model", scratch_text("pasted.cfg", text), "--json"));
    assert_true(
        json_equal(json_object_get(result, "anchors"), json_object_get(json_object_get(result, "before"), "anchors")));
    assert_true(figure(result, NULL, "mean_iou") == figure(result, "before", "mean_iou"));
    assert_true(figure(result, NULL, "mean_iou") > 0.5 && figure(result, NULL, "best_possible_recall") > 0.9);
    json_decref(result);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statistics_become_those_of_augmented_images),
        cmocka_unit_test(statistics_are_estimated_in_the_memory_that_is_free),
        cmocka_unit_test(calibration_corrects_only_what_the_cut_changed),
        cmocka_unit_test(prune_reports_what_it_wrote),
        cmocka_unit_test(data_brings_scores_and_new_statistics),
        cmocka_unit_test(every_score_reaches_the_goal_in_rounds),
        cmocka_unit_test(a_latency_table_is_measured_and_kept),
        cmocka_unit_test(a_sweep_plots_and_writes_no_model),
        cmocka_unit_test(mistakes_are_refused),
        cmocka_unit_test(the_printed_anchors_paste_into_a_cfg),
    };
    return cmocka_run_group_tests(tests, make_inputs, NULL);
}
