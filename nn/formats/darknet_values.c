#include "nn/formats/darknet_values.h"

#include "base/files.h"
#include "base/memory.h"
#include "nn/blocks/builder.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

// Before version 0.2, `seen` had 32 bits.
typedef struct {
    int32_t major, minor, revision;
    uint32_t seen[2];
} Header;

bool darknet_count_values(const char *path, size_t *count, Error *error) {
    enum { MOST_VERSION = 1000 };
    Header header = {0};
    size_t size = file_size(path);
    if (file_read_part(path, 0, &header, sizeof header) < sizeof header)
        return FAIL(error, "%s: %s", path, file_exists(path) ? "is cut short, or cannot be read" : "no such file");
    if (header.major < 0 || header.major > MOST_VERSION || header.minor < 0 || header.minor > MOST_VERSION)
        return FAIL(error, "%s: does not start as darknet's weights do; download or copy it again", path);
    if (size % sizeof(float))
        return FAIL(error, "%s: ends in the middle of a number, so it is cut short; download or copy it again", path);
    *count = (size - sizeof header) / sizeof(float) + (header.major * 10 + header.minor < 2);
    return true;
}

// Darknet's weights are (filters, inputs, size, size). Returns the place in the file after this parameter's.
static float *exchange_parameter(const Parameter *parameter, float *values, float *stored, bool saving) {
    Shape shape = parameter->shape;
    size_t taps = (size_t)shape.height * shape.width;
    for (size_t filter = 0; filter < (size_t)shape.batch; filter++)
        for (int channel = 0; channel < shape.channels; channel++)
            for (size_t tap = 0; tap < taps; tap++, stored++) {
                float *own = values + parameter->offset + (filter * taps + tap) * shape.channels + channel;
                *(saving ? stored : own) = *(saving ? own : stored);
            }
    return stored;
}

// A layer takes up the same stretch of the file as of the model's values; only the order within it differs.
static void exchange(const Model *model, float *stored, size_t count, bool saving) {
    static const Role order[] = {ROLE_BIAS, ROLE_GAMMA, ROLE_MEAN, ROLE_VARIANCE, ROLE_WEIGHT};
    const Graph *graph = &model->graph;
    for (int first = 0, end; first < graph->parameter_count && graph->parameters[first].offset < count; first = end) {
        end = graph_layer_end(graph, first);
        for (int role = 0; role < COUNT_OF(order); role++)
            for (int i = first; i < end; i++)
                if (graph->parameters[i].role == order[role])
                    stored = exchange_parameter(&graph->parameters[i], model->values, stored, saving);
    }
}

static bool check_sound(const Model *model, const char *path, Error *error) {
    const Graph *graph = &model->graph;
    for (const Parameter *own = graph->parameters; own < graph->parameters + graph->parameter_count; own++) {
        const float *values = model->values + own->offset;
        for (size_t i = 0, count = shape_count(own->shape); i < count; i++)
            if (!isfinite(values[i]) || (own->role == ROLE_VARIANCE && values[i] < 0))
                return FAIL(error, "%s: gives %s the value %g; either it is of another cfg, or its training diverged",
                            path, own->name, values[i]);
    }
    return true;
}

bool darknet_load_values(Model *model, const char *path, size_t count, Error *error) {
    size_t bytes = count * sizeof(float);
    float *stored = NEW(float, count);
    bool ok = file_read_part(path, file_size(path) - bytes, stored, bytes) == bytes ||
              FAIL(error, "%s: cannot be read to its end", path);
    if (ok)
        exchange(model, stored, count, false);
    free(stored);
    return ok && check_sound(model, path, error);
}

// Readers differ in BN's epsilon, which shows only beside a small variance. Scaling such a filter up, together with its
// statistics, changes nothing for us and brings them all to agree.
static void lift_variances(const Graph *graph, int first, int end, float *stored) {
    const float least_variance = 0.01f;
    const Parameter *last = &graph->parameters[end - 1];
    size_t filters = last->shape.channels, start = graph->parameters[first].offset;
    if (last->role != ROLE_VARIANCE)
        return;
    float *means = stored + start + 2 * filters, *variances = means + filters, *weights = variances + filters;
    size_t length = (last->offset + filters - start) / filters - 4;
    for (size_t filter = 0; filter < filters; filter++) {
        if (variances[filter] >= least_variance)
            continue;
        float gain = 1 / sqrtf(variances[filter] + DARKNET_EPSILON);
        variances[filter] = 1 - DARKNET_EPSILON;
        means[filter] *= gain;
        for (size_t i = 0; i < length; i++)
            weights[filter * length + i] *= gain;
    }
}

// With no images seen, darknet's own training would start from the beginning of its schedule.
bool darknet_save_values(const Model *model, const char *path, Error *error) {
    size_t lead = sizeof(Header) / sizeof(float), count = model->graph.value_count;
    float *stored = NEW(float, lead + count);
    memcpy(stored, &(Header){.minor = 2}, sizeof(Header));
    exchange(model, stored + lead, count, true);
    for (int first = 0, end; first < model->graph.parameter_count; first = end) {
        end = graph_layer_end(&model->graph, first);
        lift_variances(&model->graph, first, end, stored + lead);
    }
    bool ok = file_write(path, stored, (lead + count) * sizeof(float), error);
    free(stored);
    return ok;
}
