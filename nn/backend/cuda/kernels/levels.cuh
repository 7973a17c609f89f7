// The heads of all levels, as the loss and the detector walk them. A slot is one anchor of one cell.
#pragma once
#include "nn/backend/cuda/kernels/common.cuh"
#include "nn/math/detect.h"

struct Levels {
    Heads heads;
    int batch;
    int heights[MOST_LEVELS], widths[MOST_LEVELS];
    int starts[MOST_LEVELS + 1]; // each level's first slot within an image
    Rows<float> logits[MOST_LEVELS];

    __host__ __device__ int slots() const { return starts[heads.level_count]; }
};

struct Slot {
    int level, y, x, anchor;
    size_t row;
    int channel;
    const float *logits;
};

static inline Levels levels_of(const Context *context, const Call *call) {
    Levels levels = {context->heads, call->inputs[0].shape.batch, {}, {}, {}, {}};
    for (int level = 0; level < levels.heads.level_count; level++) {
        Shape shape = call->inputs[level].shape;
        levels.heights[level] = shape.height;
        levels.widths[level] = shape.width;
        levels.starts[level + 1] = levels.starts[level] + shape.height * shape.width * levels.heads.anchor_count;
        levels.logits[level] = rows_of<float>(call->inputs[level]);
    }
    return levels;
}

static DEVICE Slot slot_at(const Levels &levels, int image, int index) {
    int level = 0;
    while (index >= levels.starts[level + 1])
        level++;
    index -= levels.starts[level];
    int cell = index / levels.heads.anchor_count, anchor = index % levels.heads.anchor_count,
        width = levels.widths[level];
    size_t row = (size_t)image * levels.heights[level] * width + cell;
    int channel = anchor * head_fields(&levels.heads);
    return {level, cell / width, cell % width, anchor, row, channel, levels.logits[level].at(row, channel)};
}
