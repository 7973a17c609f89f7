#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "prune/prune.h"
#include "tests/support/scratch.h"

#include <fnmatch.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 64 };
static Error error;

// What YOLOv5 lacks: a convolution with a bias and no BN, a layer joined to itself, and a sum with a concat.
static const char ODD_CFG[] = "[net]\nsize=64\n"
                              "[conv]\nname=a\nfilters=8\nsize=3\nstride=8\n"
                              "[conv]\nname=b\nfilters=16\n"
                              "[concat]\nname=twice\nfrom=a,a\n"
                              "[shortcut]\nname=sum\nfrom=twice,b\n"
                              "[conv]\nname=biased\nfilters=8\nbatch_normalize=0\n"
                              "[conv]\nname=c\nfilters=8\n"
                              "[yolo]\nanchors=10,13\n";

// The papers' blocks and the older ones, with gates on a concat and on a deformable layer.
static const char BLOCKS_CFG[] = "[net]\nsize=64\n"
                                 "[focus]\nname=a\nfilters=16\n"
                                 "[conv]\nname=b\nfilters=16\nsize=3\nstride=4\ndeformable=1\n"
                                 "[ca]\nname=lines\nreduction=1\n"
                                 "[csp]\nname=old\nfilters=16\n"
                                 "[concat]\nname=both\nfrom=old,b\n"
                                 "[se]\nname=squeeze\nreduction=4\n"
                                 "[c3]\nname=bent\nfilters=16\ndeformable=1\n"
                                 "[spp]\nname=pool\nfilters=16\n"
                                 "[yolo]\nanchors=10,13\n";

// Random values under which every channel counts: no |gamma| is under a half.
static Model *random_model(Cfg *cfg) {
    assert_non_null(cfg);
    Model *model = model_build(cfg, 2, (char *[]){"trunk", "person"}, &error);
    assert_non_null(model);
    cfg_free(cfg);
    model_initialize(model, 1);
    Random random = {2};
    const double ranges[][2] = {
        [ROLE_GAMMA] = {0.5, 1.5}, [ROLE_BIAS] = {-1, 1}, [ROLE_MEAN] = {-0.3, 0.3}, [ROLE_VARIANCE] = {0.2, 0.4}};
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[i];
        for (size_t j = 0; parameter->role != ROLE_WEIGHT && j < shape_count(parameter->shape); j++)
            model->values[parameter->offset + j] =
                (j % 2 && parameter->role == ROLE_GAMMA ? -1 : 1) *
                random_uniform(&random, ranges[parameter->role][0], ranges[parameter->role][1]);
    }
    return model;
}

static Model *yolov5n(void) {
    return random_model(cfg_read("cfg/yolov5n.cfg", &error));
}

// Sets every `step`-th channel, from `first`, of the parameters that match a pattern. Returns how many it set.
static int set_values(Model *model, const char *pattern, int first, int step, float value) {
    int count = 0;
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[i];
        if (fnmatch(pattern, parameter->name, FNM_EXTMATCH) == 0)
            for (int j = first; j < parameter->shape.channels; j += step, count++)
                model->values[parameter->offset + j] = value;
    }
    assert_true(count > 0);
    return count;
}

static int channel_count(const Model *model) {
    return model_summary(model, SIZE).channels;
}

static Model *prune(const Model *model, double ratio) {
    bool *selected = prune_select(model, ratio, &error);
    Model *pruned = selected ? prune_cut(model, selected, &error) : NULL;
    if (!pruned)
        fail_msg("%s", error.message);
    free(selected);
    return pruned;
}

static Model *prune_count(const Model *model, int count) {
    Model *pruned = prune(model, (double)count / channel_count(model));
    assert_int_equal(channel_count(pruned), channel_count(model) - count);
    return pruned;
}

// Every head of one picture of noise, end to end.
static float *run_heads(const Model *model, size_t *count) {
    uint8_t pixels[SIZE * SIZE * 3];
    Random random = {3};
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)random_bits(&random);
    Device *device = reference_open();
    EngineOptions options = {
        .purpose = PURPOSE_HEADS, .batch = 1, .height = SIZE, .width = SIZE, .precision = TYPE_F64};
    Engine *engine = engine_create(device, model, &options, &error);
    assert_true(engine && engine_write_pixels(engine, pixels, &error) && engine_run(engine, &error));
    float *heads = NEW(float, COUNT_OF(pixels));
    *count = 0;
    for (int level = 0; level < model->graph.heads.level_count; level++) {
        assert_true(engine_read_head(engine, level, heads + *count, &error));
        *count += shape_count(engine_head_shape(engine, level));
    }
    engine_free(engine);
    device->close(device);
    return heads;
}

static float head_difference(const Model *a, const Model *b) {
    size_t count, other_count;
    float *first = run_heads(a, &count), *second = run_heads(b, &other_count), largest = 0;
    assert_int_equal(count, other_count);
    for (size_t i = 0; i < count; i++) {
        assert_true(isfinite(first[i]) && isfinite(second[i]));
        largest = fmaxf(largest, fabsf(first[i] - second[i]));
    }
    free(first);
    free(second);
    return largest;
}

static void assert_cut_is_free(const Model *model, int count) {
    Model *pruned = prune_count(model, count);
    assert_float_equal(head_difference(model, pruned), 0, 2e-5);
    model_free(pruned);
}

static void a_ratio_of_zero_changes_nothing(void **state) {
    (void)state;
    Model *model = yolov5n(), *pruned = prune_count(model, 0);
    assert_string_equal(pruned->cfg, model->cfg);
    assert_memory_equal(pruned->values, model->values, model->graph.value_count * sizeof(float));
    model_free(pruned);
    model_free(model);
}

static void silent_channels_go_from_every_layer_for_free(void **state) {
    (void)state;
    Model *model = yolov5n();
    set_values(model, "*.bn.bias", 1, 3, 0);
    assert_cut_is_free(model, set_values(model, "*.bn.weight", 1, 3, 0));
    model_free(model);
}

static void constants_fold_exactly_into_pointwise_readers(void **state) {
    (void)state;
    const char *layers[] = {
        "stage16.@(cv1|m.?.cv2)", // a chain of shortcuts
        "stage8.cv2",             // the second part of a concat
        "pool32.cv1",             // through three max-pools
        "lateral32",              // upsampled, and in two concats
        "out32.cv3",              // into a head's bias
    };
    for (int i = 0; i < COUNT_OF(layers); i++) {
        Model *model = yolov5n();
        char *gammas = text_format("%s.bn.weight", layers[i]), *betas = text_format("%s.bn.bias", layers[i]);
        assert_cut_is_free(model, set_values(model, gammas, 2, 3, 0));
        Model *without_constants = model_copy(model);
        set_values(without_constants, betas, 2, 3, 0);
        assert_true(head_difference(model, without_constants) > 1e-2);
        free(gammas);
        free(betas);
        model_free(without_constants);
        model_free(model);
    }
}

// The stride leaves every window inside the picture, so there is no padding to make the fold inexact.
static void constants_fold_over_all_taps(void **state) {
    (void)state;
    Model *model = random_model(cfg_parse("[net]\nsize=64\n[conv]\nname=a\nfilters=8\n"
                                          "[conv]\nfilters=8\nsize=4\nstride=4\npad=0\n[yolo]\nanchors=10,13\n",
                                          "taps.cfg", &error));
    assert_cut_is_free(model, set_values(model, "a.bn.weight", 0, 2, 0));
    model_free(model);
}

static void any_wiring_of_known_ops_prunes(void **state) {
    (void)state;
    Model *model = random_model(cfg_parse(ODD_CFG, "odd.cfg", &error));
    assert_cut_is_free(model, set_values(model, "[abc].bn.weight", 1, 4, 0));
    model_free(model);
}

static void silent_channels_go_through_gates_and_deformable_layers(void **state) {
    (void)state;
    // In the second, SE's, the attention's and SPP's inner widths stay while their inputs narrow.
    const char *layers[] = {"*.bn?(1)", "@(b|old.cv4|bent.cv3).bn"};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        Model *model = random_model(cfg_parse(BLOCKS_CFG, "blocks.cfg", &error));
        char *gammas = text_format("%s.weight", layers[i]), *betas = text_format("%s.bias", layers[i]);
        set_values(model, betas, 1, 3, 0);
        assert_cut_is_free(model, set_values(model, gammas, 1, 3, 0));
        free(gammas);
        free(betas);
        model_free(model);
    }
}

// With no moves and no padding, every tap reads the constant, and only the masks scale it.
static void constants_fold_through_masks(void **state) {
    (void)state;
    Model *model = random_model(cfg_parse("[net]\nsize=64\n[conv]\nname=a\nfilters=8\n[conv]\nname=b\nfilters=8\n"
                                          "size=2\nstride=4\npad=0\ndeformable=1\n[yolo]\nanchors=10,13\n",
                                          "masks.cfg", &error));
    set_values(model, "b.conv.offset.bias", 0, 1, 0);
    set_values(model, "b.conv.offset.bias", 8, 2, 1.5f);
    assert_cut_is_free(model, set_values(model, "a.bn.weight", 0, 2, 0));
    model_free(model);
}

static void a_strong_channel_keeps_those_tied_to_it(void **state) {
    (void)state;
    Model *model = yolov5n();
    set_values(model, "stage8.@(cv1|m.0.cv2).bn.weight", 0, 2, 0); // but not m.1.cv2
    Model *pruned = prune_count(model, set_values(model, "stem.bn.weight", 0, 4, -0.4f));
    assert_true(text_ends_with(pruned->cfg, "[widths]\nstem.conv=12\n"));
    model_free(pruned);
    model_free(model);
}

static void no_layer_is_emptied(void **state) {
    (void)state;
    Model *model = yolov5n();
    int silent = set_values(model, "down8.bn.weight", 0, 1, 0);
    Model *pruned = prune_count(model, silent - 1), *further = prune(model, 0.5);
    assert_non_null(strstr(pruned->cfg, "down8.conv=1\n"));
    assert_non_null(strstr(further->cfg, "down8.conv=1\n"));
    Model *least = prune_count(model, 4752 - 57);
    assert_true(head_difference(model, least) > 0);
    assert_null(prune_select(model, 0.99, &error));
    assert_non_null(strstr(error.message, "at most 4695 of the 4752 channels can go, a ratio of 0.988"));
    model_free(least);
    model_free(further);
    model_free(pruned);
    model_free(model);
}

static void half_a_group_cannot_be_cut(void **state) {
    (void)state;
    Model *model = yolov5n();
    bool *selected = NEW(bool, model->graph.value_count);
    selected[model->graph.parameters[graph_find_parameter(&model->graph, "stage8.cv1.bn.weight")].offset] = true;
    assert_null(prune_cut(model, selected, &error));
    assert_non_null(strstr(error.message, "tied"));
    free(selected);
    model_free(model);
}

static Model *write_and_read(const Model *model) {
    const char *path = scratch_path("pruned.safetensors");
    assert_true(model_write(model, path, &error));
    Model *read = model_read(path, &error);
    assert_non_null(read);
    return read;
}

static void a_pruned_model_is_an_ordinary_one(void **state) {
    (void)state;
    Model *model = yolov5n();
    model->size = 320;
    model->graph.heads.anchors[3] = 77.5f;
    model->split = text_copy("{\"seed\": 3}");
    Model *pruned = prune(model, 0.1), *read = write_and_read(pruned);
    assert_in_range(channel_count(read), 4752 - 477, 4752 - 473);
    assert_true(head_difference(pruned, read) == 0);
    assert_int_equal(read->size, 320);
    assert_memory_equal(&read->graph.heads, &model->graph.heads, sizeof(Heads));
    assert_string_equal(read->split, model->split);
    assert_string_equal(read->class_names[1], "person");

    set_values(read, "*.bn.bias", 0, 5, 0);
    assert_cut_is_free(read, set_values(read, "*.bn.weight", 0, 5, 0));
    model_free(read);
    model_free(pruned);
    model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ratio_of_zero_changes_nothing),
        cmocka_unit_test(silent_channels_go_from_every_layer_for_free),
        cmocka_unit_test(constants_fold_exactly_into_pointwise_readers),
        cmocka_unit_test(constants_fold_over_all_taps),
        cmocka_unit_test(any_wiring_of_known_ops_prunes),
        cmocka_unit_test(silent_channels_go_through_gates_and_deformable_layers),
        cmocka_unit_test(constants_fold_through_masks),
        cmocka_unit_test(a_strong_channel_keeps_those_tied_to_it),
        cmocka_unit_test(no_layer_is_emptied),
        cmocka_unit_test(half_a_group_cannot_be_cut),
        cmocka_unit_test(a_pruned_model_is_an_ordinary_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
