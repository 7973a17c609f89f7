// The first half of a deformable convolution. Only the deform pass makes it, after shapes are settled.
#include "base/memory.h"
#include "nn/ops/exporter.h"
#include "nn/passes/differentiate.h"

static void gradient(Backward *backward, int index) {
    Node node = backward->graph->nodes[index];
    int x = node.inputs[0], offsets = node.inputs[1], dy = backward_take(backward, node.outputs[0]);
    int place = backward_append(backward, node, OP_SAMPLE_GRADIENT, (int[]){dy, x, offsets}, 3, offsets);
    if (backward->wanted[x])
        backward_add_output(backward, place, x);
}

// Export has neither DeformConv (opset 19) nor GridSample (16). The map gets a border of zeros and becomes a table with
// a row for each pixel, from which each corner is one Gather. Places are int32, and so are exact at any precision.

// Along one axis: the two lines of the bordered map between which each tap lands, and their shares of it. All are
// [batch, height, width, tap].
typedef struct {
    Value lines[2], shares[2];
} Neighbours;

// The line of each tap before it is moved, plus `shift`.
static Value write_rest_lines(Exporter *exporter, const Node *node, bool down, int shift) {
    Attributes window = node->attributes;
    Shape out = OUTPUT(exporter->graph, node, 0)->shape;
    int taps = window.size * window.size, count = down ? out.height : out.width, *lines = NEW(int, count *taps);
    for (int i = 0; i < count; i++)
        for (int tap = 0; tap < taps; tap++)
            lines[i * taps + tap] =
                i * window.stride - window.pad + (down ? tap / window.size : tap % window.size) + shift;
    Value rest = exporter->add_constant(exporter, NULL, ELEMENT_INT32,
                                        NUMBERS(1, down ? count : 1, down ? 1 : count, taps), lines);
    free(lines);
    return rest;
}

static Neighbours write_neighbours(Exporter *exporter, const Node *node, Value offsets, bool down) {
    Shape map = INPUT(exporter->graph, node, 0)->shape;
    Value moves = emit_slice(exporter, offsets, 3, down ? 0 : 1, 2 * node->attributes.size * node->attributes.size, 2);
    Value whole = emit_unary(exporter, "Floor", moves), steps = emit_cast(exporter, whole, ELEMENT_INT32);
    Value first = emit_integer(exporter, 0), last = emit_integer(exporter, (down ? map.height : map.width) + 1);
    Neighbours neighbours;
    neighbours.shares[1] = emit_binary(exporter, "Sub", moves, whole);
    neighbours.shares[0] =
        emit_binary(exporter, "Sub", emit_real(exporter, exporter->element, 1), neighbours.shares[1]);
    for (int i = 0; i < 2; i++) {
        Value line = emit_binary(exporter, "Add", steps, write_rest_lines(exporter, node, down, 1 + i));
        neighbours.lines[i] = emit_binary(exporter, "Min", emit_binary(exporter, "Max", line, first), last);
    }
    return neighbours;
}

// The table's first row of each image.
static Value write_image_starts(Exporter *exporter, Value x, int rows) {
    Value zero = emit_integer(exporter, 0), step = emit_integer(exporter, rows);
    Value batch = exporter->batch > 0
                      ? emit_integer(exporter, exporter->batch)
                      : emit_cast(exporter, emit_binary(exporter, "Gather", emit_unary(exporter, "Shape", x), zero),
                                  ELEMENT_INT32);
    Value starts =
        emit(exporter, (Operator){.type = "Range", .inputs = {zero, emit_binary(exporter, "Mul", batch, step), step}});
    return emit_reshape(exporter, starts, NUMBERS(exporter->batch, 1, 1, 1));
}

static Value write_onnx(Exporter *exporter, const Node *node) {
    Shape map = INPUT(exporter->graph, node, 0)->shape, out = OUTPUT(exporter->graph, node, 0)->shape;
    int taps = node->attributes.size * node->attributes.size;
    Value x = exported_input(exporter, node, 0);
    Value table = emit_transpose(exporter, emit_pad(exporter, x, 1, 1, 1, 1), NUMBERS(0, 2, 3, 1));
    table = emit_reshape(exporter, table, NUMBERS(-1, map.channels));
    Value starts = exporter->batch == 1 ? NULL : write_image_starts(exporter, x, (map.height + 2) * (map.width + 2));
    Value offsets = emit_transpose(exporter, exported_input(exporter, node, 1), NUMBERS(0, 2, 3, 1));
    Value mask = emit_unary(exporter, "Sigmoid", emit_slice(exporter, offsets, 3, 2 * taps, 3 * taps, 1));
    Neighbours down = write_neighbours(exporter, node, offsets, true),
               across = write_neighbours(exporter, node, offsets, false);
    Value pitch = emit_integer(exporter, map.width + 2), sum = NULL;
    for (int row = 0; row < 2; row++) {
        Value line = emit_binary(exporter, "Mul", down.lines[row], pitch);
        line = starts ? emit_binary(exporter, "Add", line, starts) : line;
        Value share = emit_binary(exporter, "Mul", down.shares[row], mask);
        for (int column = 0; column < 2; column++) {
            Value weight = emit_binary(exporter, "Mul", share, across.shares[column]);
            weight = emit_reshape(exporter, weight, NUMBERS(exporter->batch, out.height, out.width, taps, 1));
            Value corner =
                emit_binary(exporter, "Gather", table, emit_binary(exporter, "Add", line, across.lines[column]));
            corner = emit_binary(exporter, "Mul", corner, weight);
            sum = sum ? emit_binary(exporter, "Add", sum, corner) : corner;
        }
    }
    Value columns = emit_reshape(exporter, sum, NUMBERS(exporter->batch, out.height, out.width, out.channels));
    return emit_transpose(exporter, columns, NUMBERS(0, 3, 1, 2));
}

const Op op_sample = {.name = "sample", .gradient = gradient, .write_onnx = write_onnx};
