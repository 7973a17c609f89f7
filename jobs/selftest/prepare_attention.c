// Operands for the kinds that attention and deformable convolutions add.
#include "jobs/selftest/cases.h"
#include "nn/backend/reference/reference.h"

static void prepare_summary(Trial *trial, const Case *entry, bool reduces) {
    Shape map = trial_widen(trial, entry->shape);
    bool strip = entry->attributes.rows || entry->attributes.columns;
    Shape summary = {map.batch, 1, strip ? map.height + map.width : 1, map.channels};
    trial_input(trial, reduces ? map : summary, trial->precision, 2);
    if (entry->options & WITH_FACTOR)
        trial_input(trial, map, trial->precision, 2);
    trial_output(trial, reduces ? summary : map, trial->precision);
}

void prepare_reduce(Trial *trial, const Case *entry) {
    prepare_summary(trial, entry, true);
}

void prepare_broadcast(Trial *trial, const Case *entry) {
    prepare_summary(trial, entry, false);
}

static Shape columns_shape(const Trial *trial, const Case *entry) {
    Shape shape = window_output(trial_widen(trial, entry->shape), entry->attributes);
    shape.channels *= entry->attributes.size * entry->attributes.size;
    return shape;
}

// Adds x and the offsets, and returns the offsets' shape.
static Shape add_sampled(Trial *trial, const Case *entry) {
    int taps = entry->attributes.size * entry->attributes.size;
    Shape shape = columns_shape(trial, entry);
    shape.channels = 3 * taps + (entry->options & PADDED ? 21 : 0);
    trial_input(trial, trial_widen(trial, entry->shape), trial->precision, 2);
    View offsets =
        trial_input(trial, trial_widen(trial, shape), trial->precision, entry->options & SATURATED ? 300 : 3);
    for (size_t row = 0; row < shape_rows(shape); row++)
        for (int channel = 0; channel < 2 * taps; channel++) {
            double offset = random_uniform(&trial->random, -entry->count, entry->count);
            view_set(offsets, row, channel, entry->options & WITH_TIES ? round(offset) : offset);
        }
    return offsets.shape;
}

void prepare_sample(Trial *trial, const Case *entry) {
    add_sampled(trial, entry);
    trial_output(trial, columns_shape(trial, entry), trial->precision);
}

void prepare_sample_gradient(Trial *trial, const Case *entry) {
    trial_input(trial, columns_shape(trial, entry), trial->precision, 1);
    trial_output(trial, add_sampled(trial, entry), trial->precision);
    if (!(entry->options & NO_INPUT_GRADIENT))
        trial_output(trial, trial_widen(trial, entry->shape), trial->precision);
}
