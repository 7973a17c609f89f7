// The sampling of a deformable convolution.
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

// One of the four pixels around a tap: its row, its weight, and the weight's slopes by the tap's three offsets.
typedef struct {
    size_t row;
    double weight, slopes[3];
} Corner;

// Returns how many are inside the map.
static int find_corners(Attributes window, Shape map, View offsets, size_t row, int tap, Corner corners[4]) {
    Shape out = offsets.shape;
    int image = (int)(row / out.width / out.height), count = 0;
    int top = (int)(row / out.width % out.height) * window.stride - window.pad + tap / window.size;
    int left = (int)(row % out.width) * window.stride - window.pad + tap % window.size;
    double y = top + view_get(offsets, row, 2 * tap), x = left + view_get(offsets, row, 2 * tap + 1);
    double mask = logistic(view_get(offsets, row, 2 * window.size * window.size + tap));
    for (int below = 0; below < 2; below++)
        for (int beside = 0; beside < 2; beside++) {
            double line = floor(y) + below, column = floor(x) + beside;
            if (!(line >= 0 && line < map.height && column >= 0 && column < map.width))
                continue;
            double upright = 1 - fabs(y - line), level = 1 - fabs(x - column), weight = mask * upright * level;
            corners[count++] =
                (Corner){row_at(map, image, (int)line, (int)column),
                         weight,
                         {mask * (below ? level : -level), mask * (beside ? upright : -upright), weight * (1 - mask)}};
        }
    return count;
}

void reference_sample(const Context *context, const Call *call) {
    (void)context;
    View x = call->inputs[0], columns = call->outputs[0];
    for (size_t row = 0; row < shape_rows(columns.shape); row++)
        for (int tap = 0; tap < call->attributes.size * call->attributes.size; tap++) {
            Corner corners[4];
            int count = find_corners(call->attributes, x.shape, call->inputs[1], row, tap, corners);
            for (int channel = 0; channel < x.shape.channels; channel++) {
                double sum = 0;
                for (int i = 0; i < count; i++)
                    sum += corners[i].weight * view_get(x, corners[i].row, channel);
                view_set(columns, row, tap * x.shape.channels + channel, sum);
            }
        }
}

void reference_sample_gradient(const Context *context, const Call *call) {
    (void)context;
    View dcolumns = call->inputs[0], x = call->inputs[1], offsets = call->inputs[2];
    int taps = call->attributes.size * call->attributes.size, channels = x.shape.channels;
    double *doffsets = NEW(double, shape_count(offsets.shape)), *dx = NEW(double, shape_count(x.shape));
    for (size_t row = 0; row < shape_rows(offsets.shape); row++)
        for (int tap = 0; tap < taps; tap++) {
            Corner corners[4];
            int count = find_corners(call->attributes, x.shape, offsets, row, tap, corners);
            int places[3] = {2 * tap, 2 * tap + 1, 2 * taps + tap};
            for (const Corner *corner = corners; corner < corners + count; corner++)
                for (int channel = 0; channel < channels; channel++) {
                    double dy = view_get(dcolumns, row, tap * channels + channel);
                    dx[corner->row * channels + channel] += dy * corner->weight;
                    for (int i = 0; i < 3; i++)
                        doffsets[row * offsets.shape.channels + places[i]] +=
                            dy * corner->slopes[i] * view_get(x, corner->row, channel);
                }
        }
    view_write(call->outputs[0], doffsets);
    if (call->output_count > 1)
        view_write(call->outputs[1], dx);
    free(doffsets);
    free(dx);
}
