// No pass changes what an engine gives, for any purpose.
#include "base/memory.h"
#include "base/text.h"
#include "tests/support/engines.h"

#include <stdio.h>

typedef struct {
    const Model *model;
    EngineOptions options;
    int watched[MOST_WATCHED];
    Readings expected; // with no pass, on a device without limits
} Comparison;

static void start(Comparison *comparison, const Model *model, Purpose purpose, int watch_step) {
    *comparison = (Comparison){.model = model, .options = selftest_options(purpose, TYPE_F64)};
    EngineOptions *options = &comparison->options;
    options->height = 2 * graph_largest_stride(&model->graph);
    options->width = 3 * graph_largest_stride(&model->graph);
    options->skipped_passes = PASS_ALL;
    if (purpose == PURPOSE_EXPLAIN) {
        options->watched = comparison->watched;
        options->watched_count = watch_layers(model, watch_step, comparison->watched);
    }
    Error error;
    Device *device = spy_open(false);
    require(readings_take(device, model, options, &comparison->expected, &error), &error);
    device->close(device);
}

// Values are f32 even here, and a folded BN rounds them once more.
static void assert_same_with(Comparison *comparison, unsigned passes, bool fussy) {
    Device *device = spy_open(fussy);
    Readings actual;
    Error error;
    comparison->options.skipped_passes = PASS_ALL & ~passes;
    bool same = readings_take(device, comparison->model, &comparison->options, &actual, &error) &&
                readings_agree(&actual, &comparison->expected, 2e-5, &error);
    if (!same)
        printf("%s\npurpose %d, passes %#x, %s\n", comparison->model->cfg, comparison->options.purpose, passes,
               device->channel_multiple > 1 ? "fussy" : "plain");
    readings_free(&actual);
    device->close(device);
    require(same, &error);
}

static void assert_each_pass(Model *model) {
    for (Purpose purpose = PURPOSE_HEADS; purpose <= PURPOSE_EXPLAIN; purpose++) {
        Comparison comparison;
        start(&comparison, model, purpose, 3);
        for (unsigned pass = 1; pass < PASS_ALL; pass *= 2) {
            assert_same_with(&comparison, pass, pass == PASS_PAD);
            assert_same_with(&comparison, PASS_ALL & ~pass, false);
            assert_same_with(&comparison, (PASS_ALL & ~pass) | PASS_PAD, true);
        }
        readings_free(&comparison.expected);
    }
    model_free(model);
}

static void each_pass_on_yolov5(void **state) {
    (void)state;
    Error error;
    Model *model = selftest_model("", 3, &error);
    require(model, &error);
    assert_each_pass(model);
}

static void each_pass_on_odd_widths_and_frozen_layers(void **state) {
    (void)state;
    Model *model = pruned_model();
    freeze_layer(model, "stem");
    freeze_layer(model, "stage4.cv2");
    freeze_layer(model, "lateral8");
    assert_each_pass(model);
}

static void passes_on_tangles(void **state) {
    (void)state;
    for (int seed = 0; seed < 100; seed++) {
        Model *model = tangled_model(seed);
        for (int layer = 0; layer < seed % 4; layer++) {
            char *name = text_format("layer%d", layer * (1 + seed % 3));
            freeze_layer(model, name);
            free(name);
        }
        for (Purpose purpose = PURPOSE_HEADS; purpose <= PURPOSE_EXPLAIN; purpose++) {
            Comparison comparison;
            start(&comparison, model, purpose, 1 + seed % 5);
            assert_same_with(&comparison, PASS_ALL, false);
            assert_same_with(&comparison, PASS_ALL, true);
            assert_same_with(&comparison, (unsigned)(seed * 73 + (int)purpose * 29) | PASS_PAD, true);
            readings_free(&comparison.expected);
        }
        model_free(model);
    }
}

static int count_nodes(const Graph *graph, OpKind kind) {
    int count = 0;
    for (int i = 0; i < graph->node_count; i++)
        count += graph->nodes[i].kind == kind;
    return count;
}

// Agreement means little unless the passes do something.
static void passes_take_effect(void **state) {
    (void)state;
    static const struct {
        unsigned skipped;
        Purpose purpose;
        OpKind kind;
        int with, without;
    } effects[] = {
        {PASS_FOLD, PURPOSE_HEADS, OP_BATCHNORM, 0, 24}, {PASS_FUSE, PURPOSE_TRAIN, OP_ACTIVATION, 0, 24},
        {PASS_SIBLINGS, PURPOSE_TRAIN, OP_CONV, 23, 26}, {PASS_ALIAS, PURPOSE_CALIBRATE, OP_ADD, 0, 20},
        {PASS_DEAD, PURPOSE_CALIBRATE, OP_CONV, 21, 23},
    };
    Model *model = pruned_model();
    Device *device = spy_open(false);
    for (int i = 0; i < 2 * COUNT_OF(effects); i++) {
        Error error;
        EngineOptions options = selftest_options(effects[i / 2].purpose, TYPE_F32);
        options.skipped_passes = i % 2 ? effects[i / 2].skipped : 0;
        Engine *engine = engine_create(device, model, &options, &error);
        require(engine, &error);
        assert_int_equal(count_nodes(engine_graph(engine), effects[i / 2].kind),
                         i % 2 ? effects[i / 2].without : effects[i / 2].with);
        assert_int_equal(spied_calls()[0].outputs[0].shape.channels, 12);
        engine_free(engine);
    }
    device->close(device);
    model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pass_on_yolov5),
        cmocka_unit_test(each_pass_on_odd_widths_and_frozen_layers),
        cmocka_unit_test(passes_on_tangles),
        cmocka_unit_test(passes_take_effect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
