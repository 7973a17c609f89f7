// Kernels that move, pick or sum values.
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

// The window of a `stride` x `stride` block.
static Attributes block_of(const Call *call) {
    return (Attributes){.size = call->attributes.stride, .stride = call->attributes.stride};
}

void reference_pixels(const Context *context, const Call *call) {
    (void)context;
    View pixels = call->inputs[0], y = call->outputs[0];
    Attributes block = block_of(call);
    for (size_t row = 0; row < shape_rows(y.shape); row++)
        for (int channel = 0; channel < y.shape.channels; channel++) {
            size_t source;
            bool used = channel / 3 < block.size * block.size &&
                        window_source(block, pixels.shape, y.shape, row, channel / 3, &source);
            view_set(y, row, channel, used ? view_get(pixels, source, channel % 3) / (y.type == TYPE_U8 ? 1 : 255) : 0);
        }
}

void reference_add(const Context *context, const Call *call) {
    (void)context;
    View y = call->outputs[0];
    for (size_t row = 0; row < shape_rows(y.shape); row++)
        for (int channel = 0; channel < y.shape.channels; channel++) {
            double sum = 0;
            for (int i = 0; i < call->input_count; i++)
                sum += view_get(call->inputs[i], row, channel);
            view_set(y, row, channel, sum);
        }
}

static void copy_parts(View whole, const View *parts, int count, bool into_whole) {
    for (int i = 0; i < count; i++) {
        whole.shape = parts[i].shape;
        double *values = view_read(into_whole ? parts[i] : whole);
        view_write(into_whole ? whole : parts[i], values);
        free(values);
        whole.data = (char *)whole.data + whole.shape.channels * type_size(whole.type);
    }
}

void reference_concat(const Context *context, const Call *call) {
    (void)context;
    copy_parts(call->outputs[0], call->inputs, call->input_count, true);
}

void reference_split(const Context *context, const Call *call) {
    (void)context;
    copy_parts(call->inputs[0], call->outputs, call->output_count, false);
}

void reference_maxpool(const Context *context, const Call *call) {
    (void)context;
    View x = call->inputs[0], y = call->outputs[0];
    int channels = y.shape.channels, *winners = NEW(int, channels);
    double *values = view_read(x), *best = NEW(double, channels);
    for (size_t row = 0; row < shape_rows(y.shape); row++) {
        bool first = true;
        for (int tap = 0; tap < call->attributes.size * call->attributes.size; tap++) {
            size_t source;
            if (!window_source(call->attributes, x.shape, y.shape, row, tap, &source))
                continue;
            for (int channel = 0; channel < channels; channel++)
                if (first || values[source * channels + channel] > best[channel]) {
                    best[channel] = values[source * channels + channel];
                    winners[channel] = tap;
                }
            first = false;
        }
        for (int channel = 0; channel < channels; channel++) {
            view_set(y, row, channel, best[channel]);
            if (call->output_count > 1)
                view_set(call->outputs[1], row, channel, winners[channel]);
        }
    }
    free(values);
    free(best);
    free(winners);
}

void reference_maxpool_gradient(const Context *context, const Call *call) {
    (void)context;
    View dy = call->inputs[0], dx = call->outputs[0];
    double *sums = NEW(double, shape_count(dx.shape));
    for (size_t row = 0; row < shape_rows(dy.shape); row++)
        for (int channel = 0; channel < dy.shape.channels; channel++) {
            size_t source;
            int tap = (int)view_get(call->inputs[1], row, channel);
            if (window_source(call->attributes, dx.shape, dy.shape, row, tap, &source))
                sums[source * dx.shape.channels + channel] += view_get(dy, row, channel);
        }
    view_write(dx, sums);
    free(sums);
}

void reference_upsample(const Context *context, const Call *call) {
    (void)context;
    View x = call->inputs[0], y = call->outputs[0];
    Attributes block = block_of(call);
    size_t target;
    for (size_t row = 0; row < shape_rows(x.shape); row++)
        for (int tap = 0; tap < block.size * block.size; tap++)
            if (window_source(block, y.shape, x.shape, row, tap, &target))
                for (int channel = 0; channel < x.shape.channels; channel++)
                    view_set(y, target, channel, view_get(x, row, channel));
}

void reference_upsample_gradient(const Context *context, const Call *call) {
    (void)context;
    View dy = call->inputs[0], dx = call->outputs[0];
    Attributes block = block_of(call);
    double *sums = NEW(double, shape_count(dx.shape));
    size_t source;
    for (size_t row = 0; row < shape_rows(dx.shape); row++)
        for (int tap = 0; tap < block.size * block.size; tap++)
            if (window_source(block, dy.shape, dx.shape, row, tap, &source))
                for (int channel = 0; channel < dx.shape.channels; channel++)
                    sums[row * dx.shape.channels + channel] += view_get(dy, source, channel);
    view_write(dx, sums);
    free(sums);
}
