// Darknet's cfgs and .weights: what they build and mean, what is refused, and that they survive pruning and writing.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/darknet_file.h"
#include "nn/formats/model_file.h"
#include "nn/layers.h"
#include "prune/channels.h"
#include "prune/prune.h"
#include "prune/scores.h"
#include "tests/support/darknet.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <math.h>
#include <string.h>

static Error error;
static const char *const networks[] = {"tiny", "csp"};

#define NET "[net]\nwidth=16\nheight=16\n"
#define UNIT "[convolutional]\nfilters=4\nsize=2\nstride=2\nbatch_normalize=1\nactivation=leaky\n"
#define HEAD "[convolutional]\nfilters=6\nactivation=linear\n"
#define YOLO "[yolo]\nanchors=3,4\nclasses=1\n"

enum { UNIT_VALUES = 4 * 4 + 4 * 3 * 2 * 2, SMALL_VALUES = UNIT_VALUES + 6 + 6 * 4 };

static void assert_refused(const void *result, const char *message) {
    assert_null(result);
    assert_contains(error.message, message);
}

// Its values are 0, 1, 2 and so on.
static const char *put_counting(const char *name, int minor, int count) {
    int lead = minor < 2 ? 4 : 5;
    float *file = NEW(float, lead + count);
    memcpy(file + 1, &minor, sizeof minor);
    for (int i = 0; i < count; i++)
        file[lead + i] = (float)i;
    put_bytes(scratch_path(name), file, (lead + count) * sizeof(float));
    free(file);
    return scratch_path(name);
}

static int width_of_layer(const Model *model, const char *name) {
    return tensor_width(&model->graph, graph_find_tensor(&model->graph, name));
}

static void a_cfg_builds_its_heads_fine_to_coarse(void **state) {
    (void)state;
    Model *tiny = darknet_model("tiny"), *csp = darknet_model("csp");
    const Heads *heads = &tiny->graph.heads;
    assert_memory_equal(heads->strides, ((int[]){4, 8}), 2 * sizeof(int));
    assert_memory_equal(heads->anchors, ((float[]){7, 9, 12, 8, 14, 20, 14, 20, 26, 18, 40, 44}), 12 * sizeof(float));
    assert_memory_equal(heads->centre_spans, ((float[]){1, 1.05f}), 2 * sizeof(float));
    assert_true(heads->exponential_sizes[0] && !csp->graph.heads.exponential_sizes[0]);
    int width, height, count;
    assert_true(model_input_shape(tiny, 192, &width, &height) && width == 192 && height == 128);
    assert_false(model_input_shape(csp, 64, &width, &height));
    Layer *layers = model_layers(tiny, tiny->size, &count, &error);
    assert_string_equal(layers[2].name, "route_2");
    assert_memory_equal(&layers[2].shape, (&(Shape){1, 16, 24, 8}), sizeof(Shape));
    assert_string_equal(layers[10].kind, "maxpool");
    assert_memory_equal(&layers[10].shape, (&(Shape){1, 8, 12, 24}), sizeof(Shape));
    free(layers);
    model_free(tiny);
    model_free(csp);
}

static void what_we_lack_is_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {NET UNIT "[reorg]\n" HEAD YOLO, "x.cfg:10: Espalier lacks darknet's [reorg]"},
        {NET UNIT "dilation=2\n" HEAD YOLO, "x.cfg:10: Espalier lacks darknet's dilation=2"},
        {NET UNIT "share_index=0\n" HEAD YOLO, "x.cfg:10: Espalier lacks the key 'share_index'"},
        {NET "channels=1\n" UNIT HEAD YOLO, "x.cfg:4: Espalier lacks darknet's channels=1"},
        {NET "[convolutional]\nfilters=4\nactivation=elu\n" HEAD YOLO, "x.cfg:6: activation= takes one of"},
        {NET UNIT UNIT "[shortcut]\nfrom=-2\n" HEAD YOLO, "cannot add 4 channels at 8x8 to 4 at 4x4"},
        {NET UNIT "[route]\nlayers=-1\ngroups=3\n" HEAD YOLO, "groups=3 does not divide a layer of 4 channels"},
        {NET UNIT "[route]\nlayers=1\n" HEAD YOLO, "layers=1 is none of the 1 layers above"},
        {NET UNIT HEAD YOLO "new_coords=1\n", "with new_coords=1 it needs activation=logistic"},
        {NET UNIT HEAD "size=3\npad=1\n" YOLO, "only size=1"},
        {NET UNIT HEAD YOLO "mask=1\n", "1 is none of them"},
        {NET UNIT HEAD YOLO "num=2\n", "num=2 needs as many width,height pairs"},
        {NET UNIT HEAD YOLO HEAD YOLO, "it reads layer 2, which is a [yolo]"},
        {NET UNIT "[maxpool]\n" YOLO, "a [yolo] must follow a [convolutional]"},
        {NET UNIT "[dropout]\n" HEAD, "has no [yolo] section"},
        {NET UNIT HEAD, "has no [yolo] section"},
        {"[net]\nwidth=17\nheight=16\n" UNIT HEAD YOLO, "no whole stride"},
        {"[net]\nsize=16\n" UNIT HEAD YOLO, "needs width= and height="},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Cfg *cfg = cfg_parse(cases[i][0], "x.cfg", &error);
        require(cfg, &error);
        assert_refused(model_build(cfg, 1, NULL, &error), cases[i][1]);
        cfg_free(cfg);
    }
}

static void weights_are_read_in_darknets_order(void **state) {
    (void)state;
    scratch_text("order/net.cfg", NET UNIT HEAD YOLO);
    scratch_text("order/any.names", "\xEF\xBB\xBF sweet cherry \r\n\r\n");
    for (int minor = 1; minor <= 2; minor++) {
        Model *model = model_read(put_counting("order/net_final.weights", minor, SMALL_VALUES), &error);
        require(model, &error);
        static const char *const vectors[] = {"conv_0.bn.bias", "conv_0.bn.weight", "conv_0.bn.running_mean",
                                              "conv_0.bn.running_var"};
        for (int i = 0; i < COUNT_OF(vectors); i++)
            assert_float_equal(values_named(model, vectors[i])[1], 4 * i + 1, 0);
        // The second filter's top row: three colours, twice.
        assert_memory_equal(values_named(model, "conv_0.conv.weight") + 12, ((float[]){28, 32, 36, 29, 33, 37}), 24);
        assert_float_equal(values_named(model, "conv_1.conv.bias")[0], UNIT_VALUES, 0);
        assert_float_equal(values_named(model, "conv_1.conv.weight")[23], SMALL_VALUES - 1, 0);
        assert_string_equal(model->class_names[0], "sweet cherry");
        model_free(model);
    }
}

static void weights_of_another_cfg_are_refused(void **state) {
    (void)state;
    assert_refused(model_read(put_counting("misfit/net.weights", 2, SMALL_VALUES), &error), "need their cfg beside");
    scratch_text("misfit/net.cfg", NET UNIT HEAD YOLO);
    assert_refused(model_read(put_counting("misfit/net.weights", 2, 90), &error), "holds 90 numbers, but");
    assert_contains(error.message, "needs 94; it is cut short");
    const char *path = put_counting("misfit/net.weights", 2, SMALL_VALUES + 2 * 5);
    assert_refused(model_read(path, &error), "weights for 3 classes, but");
    Cfg *cfg = cfg_read(scratch_path("misfit/net.cfg"), &error);
    Model *model = darknet_read_with(path, cfg, &error);
    require(model, &error);
    assert_int_equal(model->graph.heads.class_count, 3);

    assert_true(darknet_is_backbone("a/net.conv.1") && !darknet_is_backbone("net.conv.weights"));
    assert_false(darknet_load_backbone(model, put_counting("misfit/net.conv.1", 2, UNIT_VALUES - 1), &error));
    memset(model->values, 0, model->graph.value_count * sizeof(float));
    require(darknet_load_backbone(model, put_counting("misfit/net.conv.1", 2, UNIT_VALUES), &error), &error);
    assert_true(values_named(model, "conv_0.bn.weight")[0] == 4 && values_named(model, "conv_1.conv.bias")[0] == 0);

    model->values[0] = NAN;
    require(darknet_write(model, path, &error), &error);
    assert_refused(model_read(path, &error), "gives conv_0.conv.weight the value nan");
    model->values[0] = 0;
    require(darknet_write(model, path, &error), &error);
    scratch_text("misfit/net.names", "a\nb\n");
    assert_refused(model_read(path, &error), "has 2 names, but the model has 3 classes");
    model_free(model);
    cfg_free(cfg);
}

static void assert_agree(Device *device, Type precision, const Model *model, const Model *expected, Purpose purpose) {
    Device *reference = spy_open(false);
    EngineOptions options = selftest_options(purpose, precision), plain = selftest_options(purpose, TYPE_F64);
    plain.skipped_passes = PASS_ALL;
    Readings readings[2];
    require(readings_take(device, model, &options, &readings[0], &error) &&
                readings_take(reference, expected, &plain, &readings[1], &error) &&
                readings_agree(&readings[0], &readings[1], precision == TYPE_F64 ? 1e-5 : 2e-3, &error),
            &error);
    readings_free(&readings[0]);
    readings_free(&readings[1]);
    reference->close(reference);
}

static void the_cpu_computes_what_the_reference_does(void **state) {
    (void)state;
    Device *device = cpu_open(2, NULL, &error);
    for (int i = 0; i < COUNT_OF(networks); i++) {
        Model *model = darknet_model(networks[i]);
        assert_agree(device, TYPE_F32, model, model, PURPOSE_HEADS);
        assert_agree(device, TYPE_F32, model, model, PURPOSE_TRAIN);
        model_free(model);
    }
    device->close(device);
}

// What goes is first made a constant, or zero where a padded window would see the constant's edge.
static Model *pruned_for_free(Model *model) {
    const Graph *graph = &model->graph;
    float *scores = scores_of_gamma(model);
    bool *selected = prune_select(model, scores, &(Goal){.kind = GOAL_FLOPS, .value = 0.4}, 1, 1, &error);
    require(selected, &error);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int gamma = node_offset(graph, node, ROLE_GAMMA), beta = node_offset(graph, node, ROLE_BIAS);
        bool read_pointwise = text_starts_with(node->name, "conv_11.") || text_starts_with(node->name, "conv_18.");
        for (int i = 0; gamma != NONE && i < tensor_width(graph, node->outputs[0]); i++)
            if (selected[gamma + i]) {
                model->values[gamma + i] = 0;
                model->values[beta + i] = read_pointwise ? 0.7f : 0;
            }
    }
    if (graph_find_parameter(graph, "conv_20.conv.bias") != NONE) // csp's logistic layer, which joins a shortcut
        for (int i = 0; i < 10; i++)
            values_named(model, "conv_20.conv.bias")[i] = -100;
    Model *pruned = prune_cut(model, selected, &error);
    require(pruned, &error);
    free(scores);
    free(selected);
    return pruned;
}

static void a_pruned_model_is_written_back(void **state) {
    (void)state;
    Device *device = spy_open(true);
    for (int i = 0; i < COUNT_OF(networks); i++) {
        Model *model = darknet_model(networks[i]);
        for (int filter = 0; filter < 16; filter++)
            values_named(model, "conv_1.bn.running_var")[filter] = 0.009f;
        Model *pruned = pruned_for_free(model);
        assert_true(pruned->graph.value_count < model->graph.value_count * 2 / 3);
        if (i == 0)
            assert_int_equal(width_of_layer(pruned, "conv_1"), 2 * width_of_layer(pruned, "route_2"));
        pruned->size *= 2;
        pruned->graph.heads.anchors[3] = 1.0f / 3;
        require(darknet_write(pruned, scratch_path("back/net.weights"), &error), &error);
        Model *again = model_read(scratch_path("back/net.weights"), &error);
        require(again, &error);
        assert_null(strstr(again->cfg, "[widths]"));
        assert_float_equal(values_named(again, "conv_1.bn.running_var")[0], 1, 1e-5);
        assert_int_equal(again->size, pruned->size);
        assert_int_equal(again->stretch_height, 2 * model->stretch_height);
        assert_memory_equal(again->graph.heads.anchors, pruned->graph.heads.anchors, 12 * sizeof(float));
        assert_agree(device, TYPE_F64, again, model, PURPOSE_HEADS);
        model_free(again);
        model_free(pruned);
        model_free(model);
    }
    device->close(device);
    Model *ours = pruned_model();
    assert_false(darknet_write(ours, scratch_path("back/ours.weights"), &error));
    assert_contains(error.message, "only a model that came from a darknet cfg");
    model_free(ours);
}

int main(void) {
    scratch_text("back/folder", "");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cfg_builds_its_heads_fine_to_coarse),
        cmocka_unit_test(what_we_lack_is_refused_by_name),
        cmocka_unit_test(weights_are_read_in_darknets_order),
        cmocka_unit_test(weights_of_another_cfg_are_refused),
        cmocka_unit_test(the_cpu_computes_what_the_reference_does),
        cmocka_unit_test(a_pruned_model_is_written_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
