// A weight's taps and inputs, end to end, are already in the order of the sampled columns, so no value moves.
#include "nn/ops/op.h"
#include "nn/passes/passes.h"

void split_deformable_convs(Graph *graph) {
    for (int index = 0; index < graph->node_count; index++) {
        Node *conv = &graph->nodes[index];
        if (!conv->attributes.deformable)
            continue;
        Shape *weight = &PARAMETER(graph, conv, CONV_WEIGHT)->shape, columns = OUTPUT(graph, conv, 0)->shape;
        columns.channels = weight->height * weight->width * weight->channels;
        *weight = (Shape){weight->batch, 1, 1, columns.channels};
        Node sample = *conv;
        sample.kind = OP_SAMPLE;
        sample.parameter_count = 0;
        sample.outputs[0] = conv->inputs[0] = graph_add_tensor(graph, columns, INPUT(graph, conv, 0)->type);
        conv->input_count = 1;
        conv->attributes = (Attributes){.size = 1, .stride = 1};
        graph_insert_node(graph, index++, sample);
    }
}
