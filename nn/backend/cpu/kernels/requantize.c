// OP_REQUANTIZE. Without scales, it also ends the float convolutions of a method that cannot.
#include "nn/backend/cpu/kernels/ending.h"

static void run(const Call *shared, const Workspace *work) {
    (void)work;
    enum { BLOCK = 32 }; // rows that share one reading of the parameters
#pragma omp parallel
    {
        const Call call = *shared;
        const View *x = &call.inputs[0], *y = &call.outputs[0];
#pragma omp for nowait
        for (size_t first = 0; first < shape_rows(y->shape); first += BLOCK)
            for (int channel = 0; channel < y->shape.channels; channel += LANES) {
                Ending ending = ending_of(&call, channel);
                for (size_t row = first; row < LESSER(first + BLOCK, shape_rows(y->shape)); row++)
                    end_vector(&call, &ending, row_load(x->type, x, row, channel), row, channel, view_row(y, row));
            }
    }
}

const Kernel KERNEL(requantize) = {run, NULL};
