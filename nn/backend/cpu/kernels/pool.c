// Max pooling. Its gradient gathers from the windows that cover a pixel, so no two threads write the same place.
#include "nn/backend/cpu/kernels/kernels.h"

typedef struct {
    int first, end;
} Span;

// The taps of the window of output `place` that fall inside the input.
static Span taps_inside(Attributes window, int place, int length) {
    int start = place * window.stride - window.pad;
    return (Span){GREATER(0, -start), LESSER(window.size, length - start)};
}

// The outputs whose windows cover input `place`.
static Span windows_over(Attributes window, int place, int length) {
    int earliest = GREATER(0, place + window.pad - window.size + 1);
    return (Span){DIVIDE_UP(earliest, window.stride), LESSER(length, (place + window.pad) / window.stride + 1)};
}

FORMULA void pool_pixel(Type type, bool with_winner, const Call *call, size_t image, int y, int x) {
    const View input = call->inputs[0], *output = &call->outputs[0];
    Attributes window = call->attributes;
    Span rows = taps_inside(window, y, input.shape.height), columns = taps_inside(window, x, input.shape.width);
    int top = y * window.stride - window.pad, left = x * window.stride - window.pad;
    for (int channel = 0; channel < input.shape.channels; channel += LANES) {
        Real best = real_of(-INFINITY), winner = real_of((float)(rows.first * window.size + columns.first));
        for (int i = rows.first; i < rows.end; i++) {
            size_t row = view_row_at(&input, image, top + i, left + columns.first);
            Real tap = real_of((float)(i * window.size + columns.first));
            for (int j = columns.first; j < columns.end; j++, row++, tap += 1.0f) {
                Real value = row_load(type, &input, row, channel);
                winner = real_if_above(value, best, tap, winner);
                best = real_max(value, best);
            }
        }
        row_store(type, output, view_row_at(output, image, y, x), channel, best);
        if (with_winner)
            row_store(TYPE_U8, &call->outputs[1], view_row_at(output, image, y, x), channel, winner);
    }
}

FORMULA void gather_pixel(Type type, const Call *call, size_t image, int y, int x) {
    const View dy = call->inputs[0], winners = call->inputs[1], *dx = &call->outputs[0];
    Attributes window = call->attributes;
    Span rows = windows_over(window, y, dy.shape.height), columns = windows_over(window, x, dy.shape.width);
    for (int channel = 0; channel < dy.shape.channels; channel += LANES) {
        Real sum = {0};
        for (int i = rows.first; i < rows.end; i++) {
            size_t row = view_row_at(&dy, image, i, columns.first);
            Real tap = real_of((float)((y + window.pad - i * window.stride) * window.size + x + window.pad -
                                       columns.first * window.stride));
            for (int j = columns.first; j < columns.end; j++, row++, tap -= (float)window.stride)
                sum += real_select(row_load(TYPE_U8, &winners, row, channel) == tap, row_load(type, &dy, row, channel),
                                   real_of(0));
        }
        row_store(type, dx, view_row_at(dx, image, y, x), channel, sum);
    }
}

FORMULA void run_line(Type type, const Call *call, size_t image, int y) {
    for (int x = 0; x < call->outputs[0].shape.width; x++)
        if (call->kind == OP_MAXPOOL_GRADIENT)
            gather_pixel(type, call, image, y, x);
        else if (call->output_count > 1)
            pool_pixel(type, true, call, image, y, x);
        else
            pool_pixel(type, false, call, image, y, x);
}

static void run(const Call *call, const Workspace *work) {
    (void)work;
    Shape shape = call->outputs[0].shape;
#pragma omp parallel for collapse(2)
    for (int image = 0; image < shape.batch; image++)
        for (int y = 0; y < shape.height; y++)
            if (call->outputs[0].type == TYPE_BF16)
                run_line(TYPE_BF16, call, image, y);
            else if (call->outputs[0].type == TYPE_U8)
                run_line(TYPE_U8, call, image, y);
            else
                run_line(TYPE_F32, call, image, y);
}

const Kernel KERNEL(maxpool) = {run, NULL}, KERNEL(maxpool_gradient) = {run, NULL};
