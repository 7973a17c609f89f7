// A padding channel has zero weights on both sides, so its gradients are zero too and training leaves it alone.
#include "base/memory.h"
#include "nn/ops/op.h"
#include "nn/passes/passes.h"

// How one tensor's channels are spread out.
typedef struct {
    int count;
    bool *starts;               // whether a run, which must begin at a multiple, begins at this channel
    int padded_count, *sources; // for each padded channel: the old one, or NONE
} Layout;

static bool share_starts(Layout *part, Layout *whole, int offset) {
    bool changed = false;
    for (int i = 0; i < part->count; i++) {
        changed |= part->starts[i] != whole->starts[offset + i];
        whole->starts[offset + i] = part->starts[i] |= whole->starts[offset + i];
    }
    return changed;
}

// A concat or a split starts a run at each part, and every tensor that shares its channels must then be cut alike.
static void spread_starts(const Graph *graph, Layout *layouts) {
    for (bool changed = true; changed;) {
        changed = false;
        for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++) {
            ChannelRule rule = op_of(node->kind)->channels;
            for (int i = 0, offset = 0; rule == CHANNELS_PARTED && i < node->output_count; i++) {
                changed |= share_starts(&layouts[node->outputs[i]], &layouts[node->inputs[0]], offset);
                offset += layouts[node->outputs[i]].count;
            }
            if (rule != CHANNELS_SHARED && rule != CHANNELS_JOINED)
                continue;
            for (int i = 0, offset = 0; i < node->input_count; i++) {
                changed |= share_starts(&layouts[node->inputs[i]], &layouts[node->outputs[0]], offset);
                offset += rule == CHANNELS_JOINED ? layouts[node->inputs[i]].count : 0;
            }
        }
    }
}

static void place_channels(Layout *layout, int multiple) {
    for (int i = 0; i < layout->count; i++) {
        APPEND(layout->sources, layout->padded_count, i);
        while ((i + 1 == layout->count || layout->starts[i + 1]) && layout->padded_count % multiple)
            APPEND(layout->sources, layout->padded_count, NONE);
    }
}

// `filters` is NULL for a vector.
static void pad_parameter(Parameter *parameter, const Layout *filters, const Layout *channels) {
    Shape old = parameter->shape,
          shape = {filters ? filters->padded_count : 1, old.height, old.width, channels->padded_count};
    if (shape_count(shape) == shape_count(old))
        return;
    int taps = old.height * old.width, *origin = NEW(int, shape_count(shape)), *next = origin;
    for (int filter = 0; filter < shape.batch; filter++) {
        int from = filters ? filters->sources[filter] : 0;
        for (int tap = 0; tap < taps; tap++)
            for (int i = 0; i < shape.channels; i++)
                *next++ = from == NONE || channels->sources[i] == NONE
                              ? NONE
                              : parameter->origin[((size_t)from * taps + tap) * old.channels + channels->sources[i]];
    }
    free(parameter->origin);
    parameter->origin = origin;
    parameter->shape = shape;
}

// A sigmoid would turn padding into 0.5, which its readers' zero weights would learn from. A low bias before it keeps
// the padding at zero.
static void shut_sigmoid(Graph *graph, const Node *node) {
    int reader = graph_sole_reader(graph, node->outputs[0]);
    if (reader == NONE || graph->nodes[reader].attributes.activation != ACTIVATION_SIGMOID)
        return;
    for (int i = 0; i < node->parameter_count; i++)
        if (PARAMETER(graph, node, i)->role == ROLE_BIAS)
            PARAMETER(graph, node, i)->padding = -200;
}

bool pad_channels(Graph *graph, int multiple, Error *error) {
    Layout *layouts = NEW(Layout, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++) {
        layouts[i].count = graph->tensors[i].shape.channels;
        layouts[i].starts = NEW(bool, layouts[i].count);
        layouts[i].starts[0] = true;
    }
    spread_starts(graph, layouts);
    for (int i = 0; i < graph->tensor_count; i++)
        place_channels(&layouts[i], multiple);
    bool ok = true;
    for (Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++) {
        const Layout *output = &layouts[node->outputs[0]];
        for (int i = 0; i < node->parameter_count; i++) {
            if (op_of(node->kind)->channels == CHANNELS_STARTED && i == CONV_WEIGHT)
                pad_parameter(PARAMETER(graph, node, i), output, &layouts[node->inputs[0]]);
            else
                pad_parameter(PARAMETER(graph, node, i), NULL, output);
        }
        shut_sigmoid(graph, node);
        for (int i = 0; node->kind == OP_SPLIT && i < node->output_count; i++)
            OUTPUT(graph, node, i)->shape.channels = layouts[node->outputs[i]].padded_count;
        if (node->kind == OP_PIXELS) {
            node->attributes.size = output->padded_count;
            if (output->padded_count != ROUND_UP(output->count, multiple))
                ok = FAIL(error,
                          "this device cannot part the input's own channels among groups or the layers of a concat");
        }
    }
    for (int i = 0; i < graph->tensor_count; i++) {
        free(layouts[i].starts);
        free(layouts[i].sources);
    }
    free(layouts);
    return ok;
}
