#include "base/memory.h"
#include "nn/ops/op.h"
#include "nn/passes/passes.h"

#include <math.h>

Fold *fold_batchnorms(Graph *graph, int *count) {
    Fold *folds = NULL;
    *count = 0;
    for (Node *conv = graph->nodes; conv != graph->nodes + graph->node_count; conv++) {
        int reader = conv->kind == OP_CONV ? graph_sole_reader(graph, conv->outputs[0]) : NONE;
        if (reader == NONE || graph->nodes[reader].kind != OP_BATCHNORM)
            continue;
        Node *norm = &graph->nodes[reader];
        APPEND(folds, *count, (Fold){*conv, *norm});
        conv->parameter_count = norm->parameter_count = 1;
        norm->kind = OP_ACTIVATION;
        norm->parameters[0] = norm->parameters[NORM_BETA];
    }
    return folds;
}

void fold_values(const Graph *model_graph, const Fold *folds, int count, float *values) {
    for (const Fold *fold = folds; fold != folds + count; fold++) {
        const Parameter *weight = PARAMETER(model_graph, &fold->conv, CONV_WEIGHT);
        size_t length = shape_count(weight->shape) / weight->shape.batch;
        const float *bias =
            fold->conv.parameter_count > 1 ? values + PARAMETER(model_graph, &fold->conv, CONV_BIAS)->offset : NULL;
        float *norm[MOST_PARAMETERS];
        for (int i = 0; i < MOST_PARAMETERS; i++)
            norm[i] = values + PARAMETER(model_graph, &fold->norm, i)->offset;
        for (int filter = 0; filter < weight->shape.batch; filter++) {
            float scale = norm[NORM_GAMMA][filter] / sqrtf(norm[NORM_VARIANCE][filter] + fold->norm.attributes.epsilon);
            norm[NORM_BETA][filter] += scale * ((bias ? bias[filter] : 0) - norm[NORM_MEAN][filter]);
            float *taps = values + weight->offset + filter * length;
#pragma omp simd
            for (size_t i = 0; i < length; i++)
                taps[i] *= scale;
        }
    }
}
