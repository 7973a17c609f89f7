// Which channels pruning chooses: the scores, the goals, and what must stay.
#include "base/text.h"
#include "prune/scores.h"
#include "tests/support/pruning.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static Error error;

static void a_strong_channel_keeps_those_tied_to_it(void **state) {
    (void)state;
    Model *model = random_yolov5n();
    set_values(model, "stage8.@(cv1|m.0.cv2).bn.weight", 0, 2, 0); // but not m.1.cv2
    Model *pruned = prune_count(model, set_values(model, "stem.bn.weight", 0, 4, -0.4f));
    assert_true(text_ends_with(pruned->cfg, "[widths]\nstem.conv=12\n"));
    model_free(pruned);
    model_free(model);
}

static void no_layer_is_emptied(void **state) {
    (void)state;
    Model *model = random_yolov5n();
    int silent = set_values(model, "down8.bn.weight", 0, 1, 0);
    Model *pruned = prune_count(model, silent - 1), *further = prune_ratio(model, 0.5);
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

static void goals_are_met_on_multiples(void **state) {
    (void)state;
    Model *model = random_yolov5n();
    Summary whole = model_summary(model, PRUNED_SIZE);
    for (GoalKind kind = GOAL_RATIO; kind <= GOAL_PARAMS; kind++) {
        Model *pruned = prune_to_goal(model, &(Goal){.kind = kind, .value = kind == GOAL_RATIO ? 0.1 : 0.5}, 8);
        Summary left = model_summary(pruned, PRUNED_SIZE);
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
    Model *model = random_yolov5n();
    NodeLatency slow = {"down16.conv.conv", 16, {0, 0, 1, 0}};
    Latencies latencies = {.fixed = 32, .nodes = &slow, .count = 1};
    Goal goal = {.kind = GOAL_SPEEDUP, .value = 1.9, .latencies = &latencies};
    Model *pruned = prune_to_goal(model, &goal, 8);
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
    double whole = (double)model_summary(model, PRUNED_SIZE).parameters;
    Model *pruned = prune_to_goal(model, &(Goal){.kind = GOAL_PARAMS, .value = 1 - 500 / whole}, 8);
    assert_non_null(strstr(pruned->cfg, "gate.fc1=8\n"));
    assert_true(head_difference(model, pruned) < 1e-5);
    model_free(pruned);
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
        cmocka_unit_test(a_strong_channel_keeps_those_tied_to_it),
        cmocka_unit_test(no_layer_is_emptied),
        cmocka_unit_test(goals_are_met_on_multiples),
        cmocka_unit_test(a_speedup_cuts_where_the_time_is),
        cmocka_unit_test(hidden_channels_without_a_norm_go_too),
        cmocka_unit_test(shares_spare_narrow_layers_and_follow_the_readers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
