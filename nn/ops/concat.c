// Concat and split, each the gradient of the other.
#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

static bool concat_shape(Graph *graph, const Node *node, Error *error) {
    Shape shape = INPUT(graph, node, 0)->shape;
    for (int i = 1; i < node->input_count; i++) {
        Shape other = INPUT(graph, node, i)->shape;
        if (other.height != shape.height || other.width != shape.width)
            return FAIL(error, "cannot join a %dx%d map to a %dx%d one; from= must name layers of one stride",
                        other.width, other.height, shape.width, shape.height);
        shape.channels += other.channels;
    }
    OUTPUT(graph, node, 0)->shape = shape;
    return true;
}

static void concat_gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int dy = backward_take(backward, node.outputs[0]);
    int place = backward_append(backward, node, OP_SPLIT, &dy, 1, NONE);
    for (int i = 0; i < node.input_count; i++)
        backward_add_output(backward, place, node.inputs[i]);
}

// The parts keep the channels that they were given.
static bool split_shape(Graph *graph, const Node *node, Error *error) {
    (void)error;
    Shape shape = INPUT(graph, node, 0)->shape;
    for (int i = 0; i < node->output_count; i++) {
        shape.channels = OUTPUT(graph, node, i)->shape.channels;
        OUTPUT(graph, node, i)->shape = shape;
    }
    return true;
}

// A part that nothing reads, as in darknet's [route] with groups, has a gradient of zeros.
static void split_gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int parts[MOST_OPERANDS];
    if (!backward->wanted[node.inputs[0]])
        return;
    for (int i = 0; i < node.output_count; i++) {
        if (!backward->terms[node.outputs[i]].count)
            backward_append(backward, node, OP_ADD, node.inputs, 0, node.outputs[i]);
        parts[i] = backward_take(backward, node.outputs[i]);
    }
    backward_append(backward, node, OP_CONCAT, parts, node.output_count, node.inputs[0]);
}

static Value write_concat(Exporter *exporter, const Node *node) {
    Value parts[MOST_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        parts[i] = exported_input(exporter, node, i);
    return emit_concat(exporter, parts, node->input_count, 1);
}

static Value write_split(Exporter *exporter, const Node *node) {
    Numbers widths = {.count = node->output_count};
    Value parts[MOST_OPERANDS];
    for (int i = 0; i < node->output_count; i++)
        widths.items[i] = OUTPUT(exporter->graph, node, i)->shape.channels;
    emit_split(exporter, exported_input(exporter, node, 0), 1, widths, parts);
    for (int i = 1; i < node->output_count; i++)
        exporter->tensors[node->outputs[i]] = parts[i];
    return parts[0];
}

const Op op_concat = {.name = "concat",
                      .shape = concat_shape,
                      .gradient = concat_gradient,
                      .channels = CHANNELS_JOINED,
                      .write_onnx = write_concat};
const Op op_split = {.name = "split",
                     .shape = split_shape,
                     .gradient = split_gradient,
                     .channels = CHANNELS_PARTED,
                     .write_onnx = write_split};
