#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "prune/prune.h"
#include "prune/scores.h"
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

static Model *prune_to(const Model *model, const Goal *goal, int multiple) {
    float *scores = scores_of_gamma(model);
    bool *selected = prune_select(model, scores, goal, 1, multiple, &error);
    free(scores);
    Model *pruned = selected ? prune_cut(model, selected, &error) : NULL;
    if (!pruned)
        fail_msg("%s", error.message);
    free(selected);
    return pruned;
}

static Model *prune(const Model *model, double ratio) {
    return prune_to(model, &(Goal){.kind = GOAL_RATIO, .value = ratio}, 1);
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
    Model *least = prune_count(model, 4752 - 43); // seven bottlenecks go whole
    assert_true(head_difference(model, least) > 0);
    assert_false(prune_can_reach(model, &(Goal){.kind = GOAL_RATIO, .value = 0.995}, &error));
    assert_non_null(strstr(error.message, "the most that can be reached is --ratio 0.99"));
    model_free(least);
    model_free(further);
    model_free(pruned);
    model_free(model);
}

static void an_idle_bottleneck_goes_whole(void **state) {
    (void)state;
    // Idle at its far end, whose betas are then added to the chain; or at its near end, with nothing to add.
    for (int near = 0; near < 2; near++) {
        Model *model = yolov5n();
        set_values(model, near ? "stage16.m.1.cv1.bn.weight" : "stage16.m.1.cv2.bn.weight", 0, 1, 0);
        if (near) {
            set_values(model, "stage16.m.1.cv?.bn.bias", 0, 1, 0);
            set_values(model, "stage16.m.1.cv2.bn.running_mean", 0, 1, 0);
        }
        Model *pruned = prune_count(model, 2 * 64);
        assert_true(text_ends_with(pruned->cfg, "[widths]\nstage16.m.1.cv1.conv=0\n"));
        assert_int_equal(graph_find_parameter(&pruned->graph, "stage16.m.1.cv2.conv.weight"), NONE);
        assert_true(head_difference(model, pruned) < 1e-4);
        model_free(prune(pruned, 0.9));
        model_free(pruned);
        model_free(model);
    }
}

static void goals_are_met_on_multiples(void **state) {
    (void)state;
    Model *model = yolov5n();
    Summary whole = model_summary(model, SIZE);
    for (GoalKind kind = GOAL_RATIO; kind <= GOAL_PARAMS; kind++) {
        Model *pruned = prune_to(model, &(Goal){.kind = kind, .value = kind == GOAL_RATIO ? 0.1 : 0.5}, 8);
        Summary left = model_summary(pruned, SIZE);
        double share = kind == GOAL_FLOPS ? left.gflops / whole.gflops : (double)left.parameters / whole.parameters;
        if (kind == GOAL_RATIO)
            assert_float_equal((double)left.channels / whole.channels, 0.9, 0.005);
        else
            assert_true(share <= 0.5 && share > 0.47);
        for (int i = 0; i < pruned->graph.parameter_count; i++)
            if (pruned->graph.parameters[i].role == ROLE_GAMMA)
                assert_int_equal(pruned->graph.parameters[i].shape.channels % 8, 0);
        model_free(pruned);
    }
    model_free(model);
}

// Only one layer takes any time, in steps of 16 channels, so only it is cut, and by whole steps.
static void a_speedup_cuts_where_the_time_is(void **state) {
    (void)state;
    Model *model = yolov5n();
    NodeLatency slow = {"down16.conv.conv", 16, {0, 0, 1, 0}};
    Latencies latencies = {.fixed = 32, .nodes = &slow, .count = 1};
    Goal goal = {.kind = GOAL_SPEEDUP, .value = 1.9, .latencies = &latencies};
    Model *pruned = prune_to(model, &goal, 8);
    assert_true(text_ends_with(pruned->cfg, "[widths]\ndown16.conv=48\n"));
    goal.value = 4;
    assert_false(prune_can_reach(model, &goal, &error));
    assert_non_null(strstr(error.message, "the most that can be reached is --speedup 3.3"));
    model_free(pruned);
    model_free(model);
}

static void hidden_channels_without_a_norm_go_too(void **state) {
    (void)state;
    Model *model = random_model(cfg_parse("[net]\nsize=64\n[conv]\nname=a\nfilters=32\nstride=8\n[se]\nname=gate\n"
                                          "reduction=2\n[yolo]\nanchors=10,13\n",
                                          "gate.cfg", &error));
    const Parameter *reader = &model->graph.parameters[graph_find_parameter(&model->graph, "gate.fc2.weight")];
    for (size_t i = 0; i < shape_count(reader->shape); i += 2)
        model->values[reader->offset + i] = 0;
    double whole = (double)model_summary(model, SIZE).parameters;
    Model *pruned = prune_to(model, &(Goal){.kind = GOAL_PARAMS, .value = 1 - 500 / whole}, 8);
    assert_non_null(strstr(pruned->cfg, "gate.fc1=8\n"));
    assert_true(head_difference(model, pruned) < 1e-5);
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

static size_t offset_of(const Model *model, const char *name) {
    int index = graph_find_parameter(&model->graph, name);
    assert_int_not_equal(index, NONE);
    return model->graph.parameters[index].offset;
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

static void shares_spare_narrow_layers_and_follow_the_readers(void **state) {
    (void)state;
    Model *model = random_model(cfg_parse("[net]\nsize=64\n[conv]\nname=narrow\nfilters=8\nstride=8\n"
                                          "[conv]\nname=wide\nfilters=64\n[conv]\nname=last\nfilters=8\n"
                                          "[yolo]\nanchors=10,13\n",
                                          "widths.cfg", &error));
    for (int filter = 0; filter < 8; filter++)
        model->values[offset_of(model, "last.conv.weight") + 64 * filter + 5] = 0;
    float *scores = scores_of_share(model), narrow = 0, wide = 0;
    for (int i = 0; i < 8; i++)
        narrow += scores[offset_of(model, "narrow.bn.weight") + i];
    for (int i = 0; i < 64; i++) {
        float score = scores[offset_of(model, "wide.bn.weight") + i];
        assert_int_equal(score > 0, i != 5);
        wide += score;
    }
    // Everything passes through each of them, and the head has 7 outputs.
    assert_float_equal(narrow, 7, 1e-3);
    assert_float_equal(wide, 7, 1e-3);
    free(scores);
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
        cmocka_unit_test(an_idle_bottleneck_goes_whole),
        cmocka_unit_test(goals_are_met_on_multiples),
        cmocka_unit_test(a_speedup_cuts_where_the_time_is),
        cmocka_unit_test(hidden_channels_without_a_norm_go_too),
        cmocka_unit_test(half_a_group_cannot_be_cut),
        cmocka_unit_test(a_pruned_model_is_an_ordinary_one),
        cmocka_unit_test(a_live_channel_leaves_its_mean),
        cmocka_unit_test(shares_spare_narrow_layers_and_follow_the_readers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
