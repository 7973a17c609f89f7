// What a cut with data does to the BN statistics, on a small synthetic orchard.
#include "base/memory.h"
#include "data/loader.h"
#include "prune/prune.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <string.h>

enum { SIZE = 64 };
static Dataset *dataset;
static Subset samples;
static Device *device;
static Error error;

static int open_inputs(void **state) {
    (void)state;
    const char *data = scratch_path("orchard");
    assert_int_equal(RUN_ESPALIER("synth", data, "--count", "8", "--size", "256").status, 0);
    dataset = dataset_open(data, &(DatasetOptions){0}, &error);
    samples = subset_of_all(dataset);
    device = cpu_open(1, NULL, &error);
    return 0;
}

static int close_inputs(void **state) {
    (void)state;
    device->close(device);
    free(samples.indices);
    dataset_free(dataset);
    return 0;
}

// Frees the model. The flags are those of some values of one parameter.
static Model *cut_with_data(Device *chosen, Model *model, const char *name, int first, int count) {
    bool *selected = NEW(bool, model->graph.value_count);
    memset(selected + (values_named(model, name) - model->values) + first, true, count);
    Model *pruned = prune_cut_calibrated(chosen, TYPE_F32, model, selected, &samples, 0, &error);
    require(pruned, &error);
    free(selected);
    model_free(model);
    return pruned;
}

// Channel 0 of `last` is red less red, until the cut leaves plain red. Its statistics are then those of the pixels.
static Model *cut_that_leaves_red(Device *chosen) {
    Model *model = model_of_text("[net]\nsize=64\n[conv]\nname=first\nfilters=8\nbatch_normalize=0\nactivation=linear\n"
                                 "[conv]\nname=last\nfilters=8\n[yolo]\nanchors=4,16\n",
                                 2, 0);
    memcpy(values_named(model, "first.conv.weight"), (float[]){1, 0, 0, 1, 0, 0}, 6 * sizeof(float));
    memset(values_named(model, "first.conv.bias"), 0, 2 * sizeof(float));
    memcpy(values_named(model, "last.conv.weight"), (float[8]){1, -1}, 8 * sizeof(float));
    values_named(model, "last.bn.running_var")[0] = 0;
    return cut_with_data(chosen, model, "first.conv.weight", 3, 1);
}

static void statistics_are_measured_on_augmented_images(void **state) {
    (void)state;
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
    Model *pruned = cut_that_leaves_red(device);
    assert_float_equal(values_named(pruned, "last.bn.running_mean")[0], mean, 0.02);
    assert_float_equal(values_named(pruned, "last.bn.running_var")[0], variance, 0.1f * (float)variance);
    assert_true(values_named(pruned, "last.bn.weight")[0] == 1 && values_named(pruned, "last.conv.weight")[0] == 1);
    free(pixels);
    loader_free(loader);
    model_free(pruned);
}

static size_t room, largest_request;

static size_t report_room(Device *watched) {
    (void)watched;
    return room;
}

static void *watch_allocation(Device *watched, size_t size, Error *failure) {
    largest_request = GREATER(largest_request, size);
    return device->allocate(watched, size, failure);
}

static void statistics_are_measured_in_the_memory_that_is_free(void **state) {
    (void)state;
    Device *watched = cpu_open(1, NULL, &error);
    watched->allocate = watch_allocation;
    watched->free_bytes = report_room;
    float means[2];
    room = SIZE_MAX;
    for (int i = 0; i < COUNT_OF(means); i++) {
        largest_request = 0;
        Model *pruned = cut_that_leaves_red(watched);
        assert_in_range(largest_request, 1, room / 2);
        room = largest_request;
        means[i] = values_named(pruned, "last.bn.running_mean")[0];
        model_free(pruned);
    }
    assert_float_equal(means[1], means[0], 0.02);
    watched->close(watched);
}

// The statistics of `last` are nothing like those of these images, and must stay so.
static void only_what_the_cut_changed_is_corrected(void **state) {
    (void)state;
    Model *model = model_of_text(
        "[net]\nsize=64\n[conv]\nname=first\nfilters=8\n[conv]\nname=last\nfilters=8\n[yolo]\nanchors=4,16\n", 2, 0);
    // Channels 0 and 1 of `first` are twins. Filter 0 of `last` adds them; filter 1 adds the silent 2 and the live 3.
    memcpy(values_named(model, "first.conv.weight"), (float[]){1, 0, 0, 1, 0, 0}, 6 * sizeof(float));
    memcpy(values_named(model, "last.conv.weight"), (float[16]){1, 1, [10] = 1, 1}, 16 * sizeof(float));
    values_named(model, "first.bn.weight")[2] = 0;
    values_named(model, "first.bn.bias")[2] = 1;
    Model *pruned = cut_with_data(device, model, "first.bn.weight", 1, 2);
    const float *means = values_named(pruned, "last.bn.running_mean"),
                *variances = values_named(pruned, "last.bn.running_var");
    assert_float_equal(variances[0], 0.25, 2e-3); // the sum was halved
    assert_float_equal(means[0], 0, 2e-3);
    assert_float_equal(variances[1], 1, 1e-4);
    assert_float_equal(means[1], -0.731059, 1e-4); // SiLU(1), as the fold alone gives
    model_free(pruned);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statistics_are_measured_on_augmented_images),
        cmocka_unit_test(statistics_are_measured_in_the_memory_that_is_free),
        cmocka_unit_test(only_what_the_cut_changed_is_corrected),
    };
    return cmocka_run_group_tests(tests, open_inputs, close_inputs);
}
