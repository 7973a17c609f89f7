#include "prune/goal.h"

#include "base/memory.h"
#include "nn/ops/op.h"
#include "prune/channels.h"

#include <math.h>

const char *const goal_names[GOAL_KIND_COUNT] = {"ratio", "flops", "params", "speedup"};

bool goal_check(const Goal *goal, Error *error) {
    if (goal->kind == GOAL_SPEEDUP)
        return goal->value >= 1 || FAIL(error, "a speedup is at least 1, not %g; 2 is twice as fast", goal->value);
    return goal->value <= 1 || FAIL(error, "%s is a share from 0 to 1, not %g", goal_names[goal->kind], goal->value);
}

static double kept(const Graph *graph, int tensor, const int *widths) {
    return (double)widths[tensor] / tensor_width(graph, tensor);
}

double goal_node_cost(const Goal *goal, const Graph *graph, int index, const int *widths) {
    const Node *node = &graph->nodes[index];
    if (widths[node->outputs[0]] <= 0)
        return 0;
    if (goal->kind == GOAL_SPEEDUP)
        return latency_of_node(goal->latencies, node, widths);
    if (goal->kind == GOAL_RATIO)
        return node_offset(graph, node, ROLE_GAMMA) == NONE ? 0 : widths[node->outputs[0]];
    double outputs = kept(graph, node->outputs[0], widths), cost = 0;
    double inputs = op_of(node->kind)->channels == CHANNELS_STARTED ? kept(graph, node->inputs[0], widths) : 1;
    if (goal->kind == GOAL_FLOPS)
        return node_cost(graph, node).flops * inputs * outputs;
    for (int i = 0; i < node->parameter_count; i++) {
        const Parameter *parameter = PARAMETER(graph, node, i);
        if (!parameter_is_statistic(parameter))
            cost += (double)shape_count(parameter->shape) * outputs * (parameter->role == ROLE_WEIGHT ? inputs : 1);
    }
    return cost;
}

double goal_cost(const Goal *goal, const Graph *graph) {
    int *widths = NEW(int, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++)
        widths[i] = tensor_width(graph, i);
    double cost = goal->kind == GOAL_SPEEDUP ? goal->latencies->fixed : 0;
    for (int i = 0; i < graph->node_count; i++)
        cost += goal_node_cost(goal, graph, i, widths);
    free(widths);
    return cost;
}

// Each is its own inverse.
static double share_of_value(GoalKind kind, double value) {
    return kind == GOAL_RATIO ? 1 - value : kind == GOAL_SPEEDUP ? 1 / value : value;
}

static double overshoot(const Goal *goal) {
    return goal->kind == GOAL_SPEEDUP && goal->value > 1 ? 1 + goal->margin : 1;
}

double goal_share(const Goal *goal) {
    return share_of_value(goal->kind, goal->value) / overshoot(goal);
}

Goal goal_of_round(const Goal *goal, int round, int count) {
    Goal own = *goal;
    if (round + 1 < count)
        own.value = share_of_value(goal->kind, pow(share_of_value(goal->kind, goal->value), (round + 1.0) / count));
    return own;
}

void goal_refuse(const Goal *goal, double least_share, Error *error) {
    const char *name = goal_names[goal->kind];
    double limit = share_of_value(goal->kind, ceil(1000 * least_share * overshoot(goal)) / 1000);
    error_set(error, "--%s %g would empty a layer; the most that can be reached is --%s %g", name, goal->value, name,
              goal->kind == GOAL_SPEEDUP ? floor(100 * limit) / 100 : limit);
}
