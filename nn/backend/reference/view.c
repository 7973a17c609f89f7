#include "base/memory.h"
#include "nn/backend/reference/reference.h"

double *view_read(View view) {
    double *values = NEW(double, shape_count(view.shape));
    for (size_t row = 0; row < shape_rows(view.shape); row++)
        for (int channel = 0; channel < view.shape.channels; channel++)
            values[row * view.shape.channels + channel] = view_get(view, row, channel);
    return values;
}

void view_write(View view, const double *values) {
    for (size_t row = 0; row < shape_rows(view.shape); row++)
        for (int channel = 0; channel < view.shape.channels; channel++)
            view_set(view, row, channel, values[row * view.shape.channels + channel]);
}

bool window_source(Attributes window, Shape input, Shape output, size_t row, int tap, size_t *source) {
    int image = (int)(row / output.width / output.height);
    int y = (int)(row / output.width % output.height) * window.stride - window.pad + tap / window.size;
    int x = (int)(row % output.width) * window.stride - window.pad + tap % window.size;
    if (y < 0 || y >= input.height || x < 0 || x >= input.width)
        return false;
    *source = row_at(input, image, y, x);
    return true;
}
