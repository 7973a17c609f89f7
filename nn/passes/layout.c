#include "base/memory.h"
#include "nn/passes/passes.h"

static Group group_of(const Parameter *parameter) {
    if (!parameter_is_trained(parameter))
        return TRAINED_GROUPS;
    return parameter->role == ROLE_WEIGHT ? GROUP_WEIGHTS : parameter->role == ROLE_GAMMA ? GROUP_GAMMAS : GROUP_BIASES;
}

void lay_out_parameters(Graph *graph, Context *context) {
    size_t offset = 0;
    for (Group group = GROUP_WEIGHTS; group <= TRAINED_GROUPS; group++) {
        for (int i = 0; i < graph->parameter_count; i++) {
            Parameter *parameter = &graph->parameters[i];
            if (group_of(parameter) != group)
                continue;
            parameter->offset = offset;
            offset += ROUND_UP(shape_count(parameter->shape), PARAMETER_ALIGNMENT);
        }
        if (group < TRAINED_GROUPS)
            context->group_ends[group] = offset;
    }
    graph->value_count = context->value_count = offset;
}
