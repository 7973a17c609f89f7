// nn/math/detect.h's decoding, as operators. It runs in float32, since float16 has only half pixels past 512.
#include "base/memory.h"
#include "nn/formats/onnx/parts.h"
#include "nn/math/detect.h"

enum { PART_CENTRE, PART_SIZE, PART_SCORES, PART_COUNT };

static Value write_centres(Exporter *exporter, int level, Shape map, Value probabilities) {
    const Heads *heads = &exporter->graph->heads;
    Decoding decoding = head_decoding(heads, level);
    float stride = (float)heads->strides[level];
    float *starts = NEW(float, 2 * shape_rows(map)), *next = starts;
    for (int row = 0; row < map.height; row++)
        for (int column = 0; column < map.width; column++) {
            *next++ = ((float)column - head_reach(decoding)) * stride;
            *next++ = ((float)row - head_reach(decoding)) * stride;
        }
    Value grid = exporter->add_constant(exporter, NULL, ELEMENT_F32, NUMBERS(1, 1, map.height * map.width, 2), starts);
    free(starts);
    Value moves = emit_binary(exporter, "Mul", probabilities, emit_real(exporter, ELEMENT_F32, decoding.span * stride));
    return emit_binary(exporter, "Add", moves, grid);
}

static Value write_sizes(Exporter *exporter, int level, Value factors, float gain) {
    const Heads *heads = &exporter->graph->heads;
    float sides[2 * MOST_ANCHORS];
    for (int i = 0; i < 2 * heads->anchor_count; i++)
        sides[i] = gain * head_anchor(heads, level, 0)[i];
    return emit_binary(
        exporter, "Mul", factors,
        exporter->add_constant(exporter, NULL, ELEMENT_F32, NUMBERS(1, heads->anchor_count, 1, 2), sides));
}

static Value write_level(Exporter *exporter, int level) {
    const Graph *graph = exporter->graph;
    const Heads *heads = &graph->heads;
    Shape map = graph->tensors[graph->outputs[level]].shape;
    int cells = map.height * map.width, fields = head_fields(heads);
    Value head = exporter->tensors[graph->outputs[level]], parts[PART_COUNT];
    if (exporter->element != ELEMENT_F32)
        head = emit_cast(exporter, head, ELEMENT_F32);
    head = emit_reshape(exporter, head, NUMBERS(exporter->batch, heads->anchor_count, fields, cells));
    head = emit_transpose(exporter, head, NUMBERS(0, 1, 3, 2));
    Numbers widths = NUMBERS(2, 2, fields - FIELD_OBJECT);
    if (head_decoding(heads, level).exponential) {
        emit_split(exporter, head, 3, widths, parts);
        parts[PART_CENTRE] = emit_unary(exporter, "Sigmoid", parts[PART_CENTRE]);
        Value logits =
            emit_binary(exporter, "Min", parts[PART_SIZE], emit_real(exporter, ELEMENT_F32, LARGEST_SIZE_LOGIT));
        parts[PART_SIZE] = write_sizes(exporter, level, emit_unary(exporter, "Exp", logits), 1);
        parts[PART_SCORES] = emit_unary(exporter, "Sigmoid", parts[PART_SCORES]);
    } else {
        emit_split(exporter, emit_unary(exporter, "Sigmoid", head), 3, widths, parts);
        parts[PART_SIZE] =
            write_sizes(exporter, level, emit_binary(exporter, "Mul", parts[PART_SIZE], parts[PART_SIZE]), 4);
    }
    parts[PART_CENTRE] = write_centres(exporter, level, map, parts[PART_CENTRE]);
    return emit_reshape(exporter, emit_concat(exporter, parts, PART_COUNT, 3),
                        NUMBERS(exporter->batch, heads->anchor_count * cells, fields));
}

void write_boxes(Exporter *exporter) {
    Value levels[MOST_LEVELS];
    int count = exporter->graph->heads.level_count;
    for (int level = 0; level < count; level++)
        levels[level] = write_level(exporter, level);
    if (count > 1)
        emit_concat(exporter, levels, count, 1);
}
