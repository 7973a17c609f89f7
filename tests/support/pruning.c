#include "tests/support/pruning.h"

#include "base/memory.h"
#include "base/random.h"
#include "prune/scores.h"

#include <fnmatch.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static Error error;

Model *random_model(Cfg *cfg) {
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

Model *random_yolov5n(void) {
    return random_model(cfg_read("cfg/yolov5n.cfg", &error));
}

int set_values(Model *model, const char *pattern, int first, int step, float value) {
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

size_t offset_of(const Model *model, const char *name) {
    int index = graph_find_parameter(&model->graph, name);
    assert_int_not_equal(index, NONE);
    return model->graph.parameters[index].offset;
}

static int channel_count(const Model *model) {
    return model_summary(model, PRUNED_SIZE).channels;
}

Model *prune_to_goal(const Model *model, const Goal *goal, int multiple) {
    float *scores = scores_of_gamma(model);
    bool *selected = prune_select(model, scores, goal, 1, multiple, &error);
    free(scores);
    Model *pruned = selected ? prune_cut(model, selected, &error) : NULL;
    if (!pruned)
        fail_msg("%s", error.message);
    free(selected);
    return pruned;
}

Model *prune_ratio(const Model *model, double ratio) {
    return prune_to_goal(model, &(Goal){.kind = GOAL_RATIO, .value = ratio}, 1);
}

Model *prune_count(const Model *model, int count) {
    Model *pruned = prune_ratio(model, (double)count / channel_count(model));
    assert_int_equal(channel_count(pruned), channel_count(model) - count);
    return pruned;
}

// Every head of one picture of noise, end to end.
static float *run_heads(const Model *model, size_t *count) {
    uint8_t pixels[PRUNED_SIZE * PRUNED_SIZE * 3];
    Random random = {3};
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)random_bits(&random);
    Device *device = reference_open();
    EngineOptions options = {
        .purpose = PURPOSE_HEADS, .batch = 1, .height = PRUNED_SIZE, .width = PRUNED_SIZE, .precision = TYPE_F64};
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

float head_difference(const Model *a, const Model *b) {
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
