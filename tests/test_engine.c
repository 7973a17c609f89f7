// The engine's memory plan, its stores and what it refuses.
#include "base/memory.h"
#include "nn/passes/passes.h"
#include "tests/support/engines.h"

#include <string.h>

// Follows a run without computing it: which tensor last wrote each byte of the arena, and in which call.
typedef struct {
    const Graph *graph;
    const char *arena;
    size_t size;
    int *owners, *writers;
} Shadow;

typedef enum { READS, WRITES } Access;

static void touch(Shadow *shadow, Access access, int tensor, View view, int call) {
    int channel, root = tensor_root(shadow->graph, tensor, &channel);
    size_t size = type_size(view.type);
    for (size_t row = 0; row < shape_rows(view.shape); row++) {
        size_t first = (size_t)((const char *)view.data - shadow->arena) + row * view.stride * size;
        assert_true(first + view.shape.channels * size <= shadow->size);
        for (size_t i = first; i < first + view.shape.channels * size; i++) {
            if (access == WRITES) {
                assert_true(shadow->owners[i] == NONE || shadow->owners[i] == root ||
                            !shadow->graph->tensors[shadow->owners[i]].kept);
                assert_true(call == NONE || shadow->writers[i] != call);
                shadow->owners[i] = root;
                shadow->writers[i] = call;
            } else if (shadow->owners[i] != root || shadow->writers[i] == call) {
                fail_msg("%s reads byte %zu as tensor %d, but tensor %d wrote it", shadow->graph->nodes[call].name, i,
                         root, shadow->owners[i]);
            }
        }
    }
}

// Outputs come first, so that one that overlaps an input of its own call is caught.
static void follow(Shadow *shadow, bool only_backward) {
    for (size_t i = 0; i < shadow->size; i++)
        shadow->writers[i] = NONE;
    for (int index = 0; index < shadow->graph->node_count; index++) {
        const Node *node = &shadow->graph->nodes[index];
        const Call *call = &spied_calls()[index];
        if (only_backward && !node->backward)
            continue;
        for (int i = 0; i < node->output_count; i++)
            touch(shadow, WRITES, node->outputs[i], call->outputs[i], index);
        for (int i = 0; i < node->input_count; i++)
            touch(shadow, READS, node->inputs[i], call->inputs[i], index);
    }
}

static void assert_plan(const Model *model, Purpose purpose, bool fussy) {
    Error error;
    int watched[MOST_WATCHED];
    Device *device = spy_open(fussy);
    EngineOptions options = selftest_options(purpose, TYPE_BF16);
    options.height = graph_largest_stride(&model->graph);
    options.width = 2 * options.height;
    options.watched = watched;
    options.watched_count = purpose == PURPOSE_EXPLAIN ? watch_layers(model, 4, watched) : 0;
    Engine *engine = engine_create(device, model, &options, &error);
    require(engine, &error);
    const Graph *graph = engine_graph(engine);
    Shadow shadow = {.graph = graph,
                     .arena = (char *)spied_view(engine, graph->input).data - graph->tensors[graph->input].address};
    require(engine_measure(device, model, &options, &shadow.size, &error), &error);
    Context context = spied_context();
    for (Store store = 0; store < STORE_COUNT; store++)
        shadow.size -= context.stores[store] ? context.value_count * sizeof(float) : 0;
    shadow.owners = NEW(int, shadow.size);
    shadow.writers = NEW(int, shadow.size);
    for (size_t i = 0; i < shadow.size; i++)
        shadow.owners[i] = NONE;
    // The host writes the kept tensors that no call does.
    for (int tensor = 0; tensor < graph->tensor_count; tensor++) {
        const Tensor *kept = &graph->tensors[tensor];
        if (kept->kept && graph_producer(graph, tensor) == NONE)
            touch(&shadow, WRITES, tensor,
                  (View){(char *)shadow.arena + kept->address, kept->shape, kept->shape.channels, kept->type}, NONE);
    }
    follow(&shadow, false);
    follow(&shadow, purpose == PURPOSE_EXPLAIN);
    free(shadow.owners);
    free(shadow.writers);
    engine_free(engine);
    device->close(device);
}

static Model *yolov5n(void) {
    Error error;
    Cfg *cfg = cfg_read("cfg/yolov5n.cfg", &error);
    Model *model = cfg ? model_build(cfg, 3, NULL, &error) : NULL;
    cfg_free(cfg);
    require(model, &error);
    return model;
}

static void live_tensors_never_overlap(void **state) {
    (void)state;
    for (int seed = 0; seed < 40; seed++) {
        Model *model = seed == 0 ? yolov5n() : seed == 1 ? pruned_model() : tangled_model(seed);
        for (Purpose purpose = PURPOSE_HEADS; purpose <= PURPOSE_EXPLAIN; purpose++) {
            assert_plan(model, purpose, false);
            assert_plan(model, purpose, true);
        }
        model_free(model);
    }
}

static void memory_is_reused(void **state) {
    (void)state;
    Error error;
    Model *model = yolov5n();
    Device *device = spy_open(false);
    EngineOptions options = selftest_options(PURPOSE_DETECT, TYPE_F32);
    options.height = options.width = 640;
    size_t reused, separate;
    require(engine_measure(device, model, &options, &reused, &error), &error);
    options.skipped_passes = PASS_REUSE;
    require(engine_measure(device, model, &options, &separate, &error), &error);
    assert_true(3 * reused < separate);
    device->close(device);
    model_free(model);
}

// Gaps between parameters belong to nobody.
static void assert_same_parameters(const Graph *graph, const float *a, const float *b) {
    for (const Parameter *parameter = graph->parameters; parameter < graph->parameters + graph->parameter_count;
         parameter++)
        assert_memory_equal(a + parameter->offset, b + parameter->offset, shape_count(parameter->shape) * sizeof *a);
}

static void stores_survive_a_round_trip(void **state) {
    (void)state;
    Error error;
    Model *model = pruned_model();
    freeze_layer(model, "down4");
    size_t count = model->graph.value_count;
    Device *device = spy_open(true);
    EngineOptions options = selftest_options(PURPOSE_TRAIN, TYPE_F32);
    options.optimizer = OPTIMIZER_ADAMW;
    Engine *engine = engine_create(device, model, &options, &error);
    float *given = NEW(float, STORE_COUNT *count), *taken = NEW(float, count);
    require(engine && engine_save(engine, STORE_AVERAGE, taken, &error), &error);
    assert_same_parameters(&model->graph, taken, model->values);
    for (size_t i = 0; i < STORE_COUNT * count; i++)
        given[i] = (float)(i + 1);
    for (Store store = 0; store < STORE_COUNT; store++)
        require(engine_load(engine, store, given + store * count, &error), &error);
    for (Store store = 0; store < STORE_COUNT; store++) {
        require(engine_save(engine, store, taken, &error), &error);
        assert_same_parameters(&model->graph, taken, given + store * count);
    }
    free(given);
    free(taken);
    engine_free(engine);
    device->close(device);
    model_free(model);
}

static void frozen_parameters_stay(void **state) {
    (void)state;
    Error error;
    Model *model = pruned_model();
    freeze_layer(model, "stage4");
    Device *device = spy_open(false);
    EngineOptions options = selftest_options(PURPOSE_TRAIN, TYPE_F32);
    StepSettings step = {true, true, .rates = {0.1f, 0.1f, 0.1f}, .momentum = 0.9f, .decay = 0.1f, .clip = 10};
    Engine *engine = engine_create(device, model, &options, &error);
    float *values = NEW(float, model->graph.value_count);
    require(engine && selftest_feed(engine, model, &options, 0, &error) && engine_set_step(engine, &step, &error) &&
                engine_run(engine, &error) && engine_save(engine, STORE_VALUES, values, &error),
            &error);
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[i];
        bool same = true;
        for (size_t k = parameter->offset; k < parameter->offset + shape_count(parameter->shape); k++)
            same &= values[k] == model->values[k];
        // As in YOLOv5, a frozen BN's running statistics still follow the batches.
        assert_int_equal(same, parameter->frozen && parameter->role != ROLE_MEAN && parameter->role != ROLE_VARIANCE);
    }
    free(values);
    engine_free(engine);
    device->close(device);
    model_free(model);
}

static size_t one_megabyte(Device *device) {
    (void)device;
    return 1 << 20;
}

static void impossible_requests_are_refused(void **state) {
    (void)state;
    Error error;
    Model *model = pruned_model();
    Device *device = spy_open(false);
    EngineOptions options = selftest_options(PURPOSE_TRAIN, TYPE_F32);
    options.most_targets = 3;
    Engine *engine = engine_create(device, model, &options, &error);
    require(engine, &error);
    assert_false(selftest_feed(engine, model, &options, 0, &error));
    assert_non_null(strstr(error.message, "12 labels, and room for 3"));
    engine_free(engine);

    options.width = 60;
    assert_null(engine_create(device, model, &options, &error));
    assert_non_null(strstr(error.message, "use 56 or 64"));
    options.width = 640;
    device->free_bytes = one_megabyte;
    assert_null(engine_create(device, model, &options, &error));
    assert_non_null(strstr(error.message, "1 MB free"));
    device->close(device);
    model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_tensors_never_overlap),      cmocka_unit_test(memory_is_reused),
        cmocka_unit_test(stores_survive_a_round_trip),     cmocka_unit_test(frozen_parameters_stay),
        cmocka_unit_test(impossible_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
