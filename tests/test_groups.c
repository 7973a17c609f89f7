// groups= on [conv]: what it builds, what it refuses, and that it computes what a block-diagonal convolution does.
#include "base/memory.h"
#include "base/text.h"
#include "nn/ops/op.h"
#include "nn/transfer.h"
#include "prune/scores.h"
#include "tests/support/engines.h"
#include "tests/support/small_model.h"

#include <string.h>

enum { INPUTS = 24, TAPS = 9 };

static char *cfg_with(const char *net, const char *before, const char *keys) {
    return text_format("[net]\nsize=16\n%s[conv]\nname=a\nfilters=24\n%s[conv]\nname=b\nsize=3\nstride=2\n%s\n"
                       "[yolo]\nname=detect\nanchors=3,4\n",
                       net, before, keys);
}

static Model *model_with(const char *net, const char *before, const char *keys) {
    char *text = cfg_with(net, before, keys);
    Model *model = scrambled_model(text);
    free(text);
    return model;
}

static void assert_same_heads(Model *a, Model *b) {
    Device *device = spy_open(true);
    EngineOptions options = selftest_options(PURPOSE_HEADS, TYPE_F64);
    Readings first, second;
    Error error;
    require(readings_take(device, a, &options, &first, &error), &error);
    require(readings_take(device, b, &options, &second, &error), &error);
    require(readings_agree(&first, &second, 1e-5, &error), &error);
    readings_free(&first);
    readings_free(&second);
    device->close(device);
    model_free(a);
    model_free(b);
}

// Every other parameter has the same name and shape in both.
static void spread_diagonally(const Model *grouped, int groups, Model *dense) {
    for (const Parameter *own = dense->graph.parameters; own < dense->graph.parameters + dense->graph.parameter_count;
         own++)
        if (strcmp(own->name, "b.conv.weight") != 0)
            memcpy(dense->values + own->offset, values_named(grouped, own->name),
                   shape_count(own->shape) * sizeof(float));
    float *target = memset(values_named(dense, "b.conv.weight"), 0, sizeof(float) * INPUTS * TAPS * INPUTS);
    int width = INPUTS / groups;
    for (int filter = 0; filter < INPUTS; filter++) {
        char *name = width > 1 ? text_format("b.conv.%d.weight", filter / width) : text_copy("b.conv.weight");
        for (int tap = 0; tap < TAPS; tap++)
            memcpy(target + (filter * TAPS + tap) * INPUTS + filter / width * width,
                   values_named(grouped, name) +
                       (width > 1 ? (filter % width * TAPS + tap) * width : tap * INPUTS + filter),
                   width * sizeof(float));
        free(name);
    }
}

static void assert_same_magnitudes(const Model *a, const Model *b) {
    float *first = scores_of_magnitude(a), *second = scores_of_magnitude(b);
    const float *own = first + (values_named(a, "b.bn.weight") - a->values),
                *other = second + (values_named(b, "b.bn.weight") - b->values);
    for (int i = 0; i < INPUTS; i++)
        assert_float_equal(own[i], other[i], 1e-5);
    free(first);
    free(second);
}

static void groups_are_a_diagonal_of_blocks(void **state) {
    (void)state;
    static const int counts[] = {2, 8, 12, INPUTS};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        char *keys = text_format("filters=24\ngroups=%d", counts[i]);
        Model *grouped = model_with("", "", keys), *dense = model_with("", "", "filters=24");
        int spared = INPUTS * TAPS * (INPUTS - INPUTS / counts[i]);
        Summary less = model_summary(grouped, 16), more = model_summary(dense, 16);
        assert_int_equal(more.parameters - less.parameters, spared);
        assert_float_equal(1e9 * (more.gflops - less.gflops), 2 * 8 * 8 * spared, 0.5);
        spread_diagonally(grouped, counts[i], dense);
        assert_same_magnitudes(grouped, dense);
        assert_same_heads(grouped, dense);
        free(keys);
    }
}

static void depthwise_follows_the_width_multiple(void **state) {
    (void)state;
    static const char *const ways[] = {"groups=depthwise", "filters=24\ngroups=Depthwise", "filters=24\ngroups=24"};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        Model *model = model_with("width_multiple=4\n", "", ways[i]);
        Shape weight = model->graph.parameters[graph_find_parameter(&model->graph, "b.conv.weight")].shape;
        assert_memory_equal(&weight, (&(Shape){1, 3, 3, 96}), sizeof weight);
        model_free(model);
    }
}

static void a_new_gate_before_groups_changes_nothing(void **state) {
    (void)state;
    static const char *const layers[] = {"groups=depthwise", "filters=24\ngroups=12"};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        Model *source = model_with("", "", layers[i]), *gated = model_with("", "[se]\n", layers[i]);
        Error error;
        require(model_transfer(gated, source, "source", &error), &error);
        assert_same_heads(gated, source);
    }
}

static void misfits_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"filters=16\ngroups=3", "groups=3 must divide both the filters (16) and the input's channels (24)"},
        {"filters=16\ngroups=16", "groups=16 must divide both"},
        {"filters=128\ngroups=128",
         "at most 64, unless it equals both the filters (128) and the input's channels (24)"},
        {"filters=16\ngroups=depthwise", "as many filters as its input has channels, 24, not 16"},
        {"filters=24\ngroups=2\ndeformable=1", "a deformable convolution cannot have groups="},
        {"filters=24\ngroups=2\n[widths]\nb.conv.1.inputs=5", "gives its groups 17 inputs in all, but there are 24"},
        {"groups=2", "needs filters="},
        {"filters=24\ngroups=0", "groups"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        char *text = cfg_with("", "", cases[i][0]);
        assert_null(model_from_text(text, "misfit", 2, NULL, &error));
        require(strstr(error.message, cases[i][1]), &error);
        free(text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_are_a_diagonal_of_blocks),
        cmocka_unit_test(depthwise_follows_the_width_multiple),
        cmocka_unit_test(a_new_gate_before_groups_changes_nothing),
        cmocka_unit_test(misfits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
