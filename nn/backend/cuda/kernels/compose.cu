#include "nn/backend/cuda/kernels/common.cuh"
#include "nn/math/compose.h"

enum { PIXELS_PER_THREAD = 4 };

// A row of blocks for each image.
static __global__ void compose(const Composition *compositions, Shape shape, uint8_t *pixels) {
    __shared__ Composition composition;
    static_assert(sizeof composition <= THREADS * sizeof(int), "a thread copies one word");
    if (threadIdx.x < sizeof composition / sizeof(int))
        ((int *)&composition)[threadIdx.x] = ((const int *)&compositions[blockIdx.y])[threadIdx.x];
    __syncthreads();
    int area = shape.height * shape.width, first = (int)blockIdx.x * THREADS * PIXELS_PER_THREAD + (int)threadIdx.x;
    for (int i = first; i < LESSER(area, first + THREADS * PIXELS_PER_THREAD); i += THREADS) {
        Colour colour = compose_pixel(&composition, i % shape.width, i / shape.width);
        uint8_t *pixel = pixels + 3 * ((size_t)blockIdx.y * area + i);
        pixel[0] = (uint8_t)colour.red;
        pixel[1] = (uint8_t)colour.green;
        pixel[2] = (uint8_t)colour.blue;
    }
}

void launch_compose(const Launch *launch, const Composition *compositions, View pixels) {
    dim3 blocks(DIVIDE_UP(pixels.shape.height * pixels.shape.width, THREADS * PIXELS_PER_THREAD), pixels.shape.batch);
    start(launch, compose, blocks, THREADS, compositions, pixels.shape, (uint8_t *)pixels.data);
}
