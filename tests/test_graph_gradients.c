// Whole graphs' gradients, as the engine computes them with all of its passes, against central differences in f64.
#include "base/memory.h"
#include "base/random.h"
#include "nn/backend/reference/reference.h"
#include "tests/support/darknet.h"
#include "tests/support/engines.h"

typedef struct {
    Model *model;
    Device *device;
    Engine *engine;
    Error error;
} Subject;

static Subject start(Model *model, EngineOptions options, bool fussy) {
    Subject subject = {.model = model, .device = spy_open(fussy)};
    options.height = 2 * graph_largest_stride(&model->graph);
    options.width = 3 * graph_largest_stride(&model->graph);
    options.keep_heads = true;
    subject.engine = engine_create(subject.device, model, &options, &subject.error);
    require(subject.engine && selftest_feed(subject.engine, model, &options, 0, &subject.error) &&
                engine_run(subject.engine, &subject.error),
            &subject.error);
    return subject;
}

static void finish(Subject *subject) {
    engine_free(subject->engine);
    subject->device->close(subject->device);
    model_free(subject->model);
}

// Both are changes of the objective over a step of about 1e-6 in each value.
static void assert_change(const Subject *subject, const char *name, double predicted, double measured) {
    if (!(fabs(predicted - measured) <= 1e-4 * fabs(measured) + 2e-11))
        fail_msg("%s: the gradient predicts %.9g, but the change is %.9g, in\n%s", name, predicted, measured,
                 subject->model->cfg);
}

static View head_of(const Subject *subject, int level) {
    return spied_view(subject->engine, subject->model->graph.outputs[level]);
}

// Runs the forward calls, and then the loss with its alphas and objectness targets as they were for `held`.
static double loss_at(Subject *subject, const float *values, const View *held) {
    require(engine_load(subject->engine, STORE_VALUES, values, &subject->error), &subject->error);
    Context context = spied_context();
    const Call *call = spied_calls();
    for (; call->kind != OP_LOSS; call++)
        reference_call(&context, call);
    Totals totals = {.loss_scale = 1};
    context.totals = &totals;
    reference_loss_holding(&context, call, held);
    return (totals.losses[0] + totals.losses[1] + totals.losses[2]) * held->shape.batch;
}

// Along one random direction. Returns whether the loss depends on the parameter.
static bool assert_parameter(Subject *subject, const Parameter *parameter, const float *gradients, const View *held) {
    const Model *model = subject->model;
    Random random = random_stream(4, parameter->offset);
    float *above = duplicate(model->values, model->graph.value_count, sizeof(float));
    float *below = duplicate(model->values, model->graph.value_count, sizeof(float));
    double predicted = 0;
    for (size_t i = parameter->offset; i < parameter->offset + shape_count(parameter->shape); i++) {
        float step = (float)random_uniform(&random, -1e-6, 1e-6);
        above[i] += step;
        below[i] -= step;
        predicted += ((double)above[i] - below[i]) * gradients[i];
    }
    double measured = loss_at(subject, above, held) - loss_at(subject, below, held);
    free(above);
    free(below);
    assert_change(subject, parameter->name, predicted, measured);
    return fabs(measured) > 1e-10;
}

// Returns how many of the trained parameters the loss does not depend on.
static int assert_training_gradients(Model *model, bool fussy) {
    Subject subject = start(model, selftest_options(PURPOSE_TRAIN, TYPE_F64), fussy);
    const Graph *graph = &model->graph;
    float *gradients = NEW(float, graph->value_count);
    require(engine_save(subject.engine, STORE_GRADIENTS, gradients, &subject.error), &subject.error);
    View held[MOST_LEVELS] = {0};
    for (int level = 0; level < graph->heads.level_count; level++) {
        held[level] = head_of(&subject, level);
        held[level].data = view_read(held[level]);
    }
    int idle = 0;
    for (const Parameter *parameter = graph->parameters; parameter < graph->parameters + graph->parameter_count;
         parameter++) {
        if (parameter_is_trained(parameter))
            idle += !assert_parameter(&subject, parameter, gradients, held);
        else
            assert_true(gradients[parameter->offset] == 0);
    }
    for (int level = 0; level < MOST_LEVELS; level++)
        free(held[level].data);
    free(gradients);
    finish(&subject);
    return idle;
}

static void training_yolov5(void **state) {
    (void)state;
    Error error;
    Model *model = selftest_model("", 3, &error);
    require(model, &error);
    assert_int_equal(assert_training_gradients(model, false), 0);
}

static void training_odd_widths_and_frozen_layers(void **state) {
    (void)state;
    Model *model = pruned_model();
    freeze_layer(model, "stem");
    freeze_layer(model, "stage4.cv1");
    freeze_layer(model, "pool8");
    assert_int_equal(assert_training_gradients(model, true), 0);
}

static void training_darknet(void **state) {
    (void)state;
    assert_int_equal(assert_training_gradients(darknet_model("tiny"), false), 0);
    assert_int_equal(assert_training_gradients(darknet_model("csp"), true), 0);
}

static void training_tangles(void **state) {
    (void)state;
    for (int seed = 0; seed < 20; seed++)
        assert_training_gradients(tangled_model(seed), seed % 2);
}

// Runs the forward calls, adding `sign` times `step` to a tensor before it is first read, and weighs the heads.
// A split's parts are slices that no node writes.
static bool reads_whole_or_part(const Graph *graph, const Node *node, int tensor) {
    for (int i = 0; i < node->input_count; i++)
        for (int part = node->inputs[i]; part != NONE; part = graph->tensors[part].parent) {
            if (part == tensor)
                return true;
            if (graph_producer(graph, part) != NONE)
                break;
        }
    return false;
}

static double score_at(const Subject *subject, int tensor, const double *step, double sign, float *const *weights) {
    const Graph *graph = engine_graph(subject->engine);
    Context context = spied_context();
    for (int index = 0; index < graph->node_count && !graph->nodes[index].backward; index++) {
        if (step && reads_whole_or_part(graph, &graph->nodes[index], tensor)) {
            View view = spied_view(subject->engine, tensor);
            for (size_t i = 0; i < shape_count(view.shape); i++)
                ((double *)view.data)[i] += sign * step[i];
            step = NULL;
        }
        reference_call(&context, &spied_calls()[index]);
    }
    double score = 0;
    for (int level = 0; level < graph->heads.level_count; level++) {
        Shape shape = engine_head_shape(subject->engine, level);
        View head = head_of(subject, level);
        for (size_t i = 0; i < shape_count(shape); i++)
            score += weights[level][i] * view_get(head, i / shape.channels, (int)(i % shape.channels));
    }
    return score;
}

// Each value is scaled by a smooth function of itself, so that values that tie in a max-pool stay tied.
static bool assert_watched(Subject *subject, int index, int tensor, float *const *weights) {
    size_t count = shape_count(engine_watched_shape(subject->engine, index));
    float *values = NEW(float, count), *gradients = NEW(float, count);
    double *step = NEW(double, count), predicted = 0;
    require(engine_run(subject->engine, &subject->error) &&
                engine_explain(subject->engine, (const float *const *)weights, &subject->error) &&
                engine_read_watched(subject->engine, index, values, gradients, &subject->error),
            &subject->error);
    for (size_t i = 0; i < count; i++) {
        step[i] = 1e-7 * values[i] * sin(40.0 * values[i]);
        predicted += 2 * step[i] * gradients[i];
    }
    double measured = score_at(subject, tensor, step, 1, weights) - score_at(subject, tensor, step, -1, weights);
    free(values);
    free(gradients);
    free(step);
    assert_change(subject, subject->model->graph.tensors[tensor].name, predicted, measured);
    return fabs(measured) > 1e-9;
}

// Returns how many of the layers the heads do not depend on.
static int assert_explanation(Model *model, bool fussy) {
    int watched[MOST_WATCHED], idle = 0;
    EngineOptions options = selftest_options(PURPOSE_EXPLAIN, TYPE_F64);
    options.watched = watched;
    options.watched_count = watch_layers(model, 1, watched);
    Subject subject = start(model, options, fussy);
    float *weights[MOST_LEVELS] = {0};
    selftest_head_gradients(subject.engine, model->graph.heads.level_count, weights);
    for (int i = 0; i < options.watched_count; i++)
        idle += !assert_watched(&subject, i, watched[i], weights);
    for (int level = 0; level < MOST_LEVELS; level++)
        free(weights[level]);
    finish(&subject);
    return idle;
}

static void explaining(void **state) {
    (void)state;
    assert_int_equal(assert_explanation(pruned_model(), false), 0);
    assert_int_equal(assert_explanation(pruned_model(), true), 0);
    assert_int_equal(assert_explanation(darknet_model("tiny"), true), 0);
    for (int seed = 0; seed < 20; seed++)
        assert_explanation(tangled_model(seed), seed % 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_yolov5),  cmocka_unit_test(training_odd_widths_and_frozen_layers),
        cmocka_unit_test(training_darknet), cmocka_unit_test(training_tangles),
        cmocka_unit_test(explaining),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
