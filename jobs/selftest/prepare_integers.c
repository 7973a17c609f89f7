// Operands for int8 convolutions and for OP_REQUANTIZE.
#include "jobs/selftest/cases.h"

#include <math.h>

static void fill_whole(Trial *trial, float *values, size_t count, int least, int most) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(least + (int)random_below(&trial->random, most - least + 1));
}

// Values before the activation come to about 2, and some bytes saturate at each end.
static void fill_scales(Trial *trial, const Case *entry, size_t channels, double gain) {
    float *scales = trial->call.parameters[CONV_SCALES];
    double scale = entry->options & IN_BYTES ? 60 : 1, weight = entry->options & BYTE_RESIDUAL ? scale / 200 : scale;
    const double typical[SCALES_ROWS] = {
        [SCALES_GAIN] = gain, [SCALES_SCALE] = scale, [SCALES_RESIDUAL] = weight, [SCALES_OFFSET] = scale / 4};
    for (int row = 0; row < SCALES_ROWS; row++)
        trial_fill(trial, scales + row * channels, channels, TYPE_F32, typical[row] / 2, typical[row] * 1.5);
    trial_fill(trial, trial->call.parameters[CONV_BIAS], channels, TYPE_F32, -1, 1);
}

void prepare_integers(Trial *trial, const Case *entry) {
    bool conv = trial->call.kind == OP_CONV;
    Shape x = trial_widen(trial, entry->shape), y = conv ? window_output(x, entry->attributes) : x;
    y.channels = conv ? entry->count ? entry->count : x.channels + 3 : x.channels;
    y = trial_widen(trial, y);
    size_t fan_in = (size_t)entry->attributes.size * entry->attributes.size * x.channels, filters = y.channels;
    size_t sizes[MOST_PARAMETERS] = {fan_in * filters, filters, SCALES_ROWS * filters, conv ? x.channels : 0};
    int largest = trial->largest_weight;
    trial_parameters(trial, sizes);
    fill_whole(trial, trial->call.parameters[CONV_WEIGHT], sizes[CONV_WEIGHT], -largest, largest);
    fill_whole(trial, trial->call.parameters[CONV_ZEROS], sizes[CONV_ZEROS], 0, 255);
    fill_scales(trial, entry, filters, conv ? 1 / (40 * largest * sqrt((double)fan_in)) : 1);
    trial_input(trial, x, conv ? TYPE_U8 : trial->precision, conv ? 256 : 4);
    if (entry->options & BYTE_RESIDUAL)
        trial_input(trial, y, TYPE_U8, 256);
    else if (entry->options & WITH_RESIDUAL)
        trial_input(trial, y, trial->precision, 1);
    Check *output = trial_output(trial, y, entry->attributes.precise ? TYPE_F32 : trial_type(trial, entry));
    if (entry->options & IN_BYTES) // a value that lies near a half may round either way
        *output = (Check){output->name, output->view, 1e-6, 1e6};
}
