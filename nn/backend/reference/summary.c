// Between a map and its summary.
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

// How much a row of the map and a place in its image's summary count for each other.
static double tie(Attributes summary, Shape map, size_t row, int place) {
    if (!summary.rows && !summary.columns)
        return summary.mean ? 1.0 / (map.height * map.width) : 1;
    if (summary.rows && place == (int)(row / map.width % map.height))
        return summary.mean ? 1.0 / map.width : 1;
    if (summary.columns && place == map.height + (int)(row % map.width))
        return summary.mean ? 1.0 / map.height : 1;
    return 0;
}

static void carry(const Call *call, bool to_summary) {
    View source = call->inputs[0], target = call->outputs[0];
    Shape map = to_summary ? source.shape : target.shape, summary = to_summary ? target.shape : source.shape;
    double *sums = NEW(double, shape_count(target.shape));
    for (size_t row = 0; row < shape_rows(map); row++)
        for (int place = 0; place < summary.width; place++) {
            size_t summary_row = row_at(summary, (int)(row / map.width / map.height), 0, place);
            double weight = tie(call->attributes, map, row, place);
            for (int channel = 0; weight != 0 && channel < map.channels; channel++)
                sums[(to_summary ? summary_row : row) * map.channels + channel] +=
                    weight * view_get(source, to_summary ? row : summary_row, channel) *
                    (call->input_count > 1 ? view_get(call->inputs[1], row, channel) : 1);
        }
    view_write(target, sums);
    free(sums);
}

void reference_reduce(const Context *context, const Call *call) {
    (void)context;
    carry(call, true);
}

void reference_broadcast(const Context *context, const Call *call) {
    (void)context;
    carry(call, false);
}
