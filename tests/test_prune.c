// What a cut does to a model: its outputs, and its file.
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "tests/support/pruning.h"
#include "tests/support/scratch.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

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

static void assert_cut_is_free(const Model *model, int count) {
    Model *pruned = prune_count(model, count);
    assert_float_equal(head_difference(model, pruned), 0, 2e-5);
    model_free(pruned);
}

static void a_ratio_of_zero_changes_nothing(void **state) {
    (void)state;
    Model *model = random_yolov5n(), *pruned = prune_count(model, 0);
    assert_string_equal(pruned->cfg, model->cfg);
    assert_memory_equal(pruned->values, model->values, model->graph.value_count * sizeof(float));
    model_free(pruned);
    model_free(model);
}

static void silent_channels_go_from_every_layer_for_free(void **state) {
    (void)state;
    Model *model = random_yolov5n();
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
        Model *model = random_yolov5n();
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

static void an_idle_bottleneck_goes_whole(void **state) {
    (void)state;
    // Idle at its far end, whose betas are then added to the chain; or at its near end, with nothing to add.
    for (int near = 0; near < 2; near++) {
        Model *model = random_yolov5n();
        set_values(model, near ? "stage16.m.1.cv1.bn.weight" : "stage16.m.1.cv2.bn.weight", 0, 1, 0);
        if (near) {
            set_values(model, "stage16.m.1.cv?.bn.bias", 0, 1, 0);
            set_values(model, "stage16.m.1.cv2.bn.running_mean", 0, 1, 0);
        }
        Model *pruned = prune_count(model, 2 * 64);
        assert_true(text_ends_with(pruned->cfg, "[widths]\nstage16.m.1.cv1.conv=0\n"));
        assert_int_equal(graph_find_parameter(&pruned->graph, "stage16.m.1.cv2.conv.weight"), NONE);
        assert_true(head_difference(model, pruned) < 1e-4);
        model_free(prune_ratio(pruned, 0.9));
        model_free(pruned);
        model_free(model);
    }
}

static void half_a_group_cannot_be_cut(void **state) {
    (void)state;
    Model *model = random_yolov5n();
    bool *selected = NEW(bool, model->graph.value_count);
    selected[offset_of(model, "stage8.cv1.bn.weight")] = true;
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
    Model *model = random_yolov5n();
    model->size = 320;
    model->graph.heads.anchors[3] = 77.5f;
    model->split = text_copy("{\"seed\": 3}");
    Model *pruned = prune_ratio(model, 0.1), *read = write_and_read(pruned);
    assert_in_range(model_summary(read, PRUNED_SIZE).channels, 4752 - 477, 4752 - 473);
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

// A ReLU of a standard normal has a mean of 1 / sqrt(2 pi), although it is 0 at the normal's mean.
static void a_live_channel_leaves_its_mean(void **state) {
    (void)state;
    Model *model = random_model(cfg_parse("[net]\nsize=64\n[conv]\nname=a\nfilters=8\nstride=8\nactivation=relu\n"
                                          "[conv]\nname=b\nfilters=8\n[yolo]\nanchors=10,13\n",
                                          "live.cfg", &error));
    set_values(model, "a.bn.weight", 0, 1, 1);
    set_values(model, "a.bn.bias", 0, 1, 0);
    set_values(model, "b.conv.weight", 0, 1, 1);
    set_values(model, "b.bn.running_mean", 0, 1, 0);
    bool *selected = NEW(bool, model->graph.value_count);
    selected[offset_of(model, "a.bn.weight")] = true;
    Model *cut = prune_cut(model, selected, &error);
    assert_float_equal(cut->values[offset_of(cut, "b.bn.running_mean")], -1 / sqrt(2 * M_PI), 0.005);
    free(selected);
    model_free(cut);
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
        cmocka_unit_test(an_idle_bottleneck_goes_whole),
        cmocka_unit_test(half_a_group_cannot_be_cut),
        cmocka_unit_test(a_pruned_model_is_an_ordinary_one),
        cmocka_unit_test(a_live_channel_leaves_its_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
