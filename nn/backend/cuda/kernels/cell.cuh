// For kernels with one thread for each pack of a tensor.
#pragma once
#include "nn/backend/cuda/kernels/common.cuh"

struct Cell {
    int image, y, x, channel;
    size_t row;
};

static inline dim3 blocks_for(Shape shape) {
    return blocks_for(shape_count(shape) / PACK);
}

// False for the threads past the end.
static DEVICE bool find_cell(Shape shape, Cell *cell) {
    unsigned packs = shape.channels / PACK;
    // Dividing 64 bits is slow, and seldom needed.
    unsigned row = gridDim.x < (1U << 24) ? (unsigned)item_index() / packs : (unsigned)(item_index() / packs);
    unsigned line = row / shape.width, image = line / shape.height;
    *cell = {(int)image, (int)(line - image * shape.height), (int)(row - line * shape.width),
             (int)((unsigned)item_index() - row * packs) * PACK, row};
    return cell->image < shape.batch;
}

static DEVICE size_t row_at(Shape shape, int image, int y, int x) {
    return (size_t)((image * shape.height + y) * shape.width + x);
}
