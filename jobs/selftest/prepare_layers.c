// Operands for the kinds that make up a network's layers.
#include "base/memory.h"
#include "jobs/selftest/cases.h"
#include "nn/backend/reference/reference.h"

Shape window_output(Shape input, Attributes window) {
    input.height = (input.height + 2 * window.pad + window.extra_pad - window.size) / window.stride + 1;
    input.width = (input.width + 2 * window.pad + window.extra_pad - window.size) / window.stride + 1;
    return input;
}

void prepare_pixels(Trial *trial, const Case *entry) {
    int stride = entry->attributes.stride;
    Shape shape = window_output(entry->shape, (Attributes){.size = stride, .stride = stride});
    shape.channels = entry->count;
    trial_keep_dense(trial);
    trial_input(trial, entry->shape, TYPE_U8, 256);
    trial_output(trial, trial_widen(trial, shape), trial_type(trial, entry));
}

typedef struct {
    Shape x, y;
    size_t weight_count;
} ConvShapes;

// The weights are ones that the precision holds, so that a back end loses nothing by rounding them.
static ConvShapes conv_parameters(Trial *trial, const Case *entry) {
    Shape x = trial_widen(trial, entry->shape), y = window_output(x, entry->attributes);
    bool depthwise = kind_is_depthwise(trial->call.kind);
    y.channels = entry->count ? entry->count : x.channels + (depthwise ? 0 : 3);
    y = trial_widen(trial, y);
    size_t fan_in = (size_t)entry->attributes.size * entry->attributes.size * (depthwise ? 1 : x.channels);
    size_t sizes[MOST_PARAMETERS] = {fan_in * y.channels, entry->options & WITH_BIAS ? y.channels : 0};
    double spread = 3 / sqrt((double)fan_in);
    trial_parameters(trial, sizes);
    trial_fill(trial, trial->call.parameters[CONV_WEIGHT], sizes[CONV_WEIGHT], trial->precision, -spread, spread);
    trial_fill(trial, trial->call.parameters[CONV_BIAS], sizes[CONV_BIAS], trial->precision, -1, 1);
    return (ConvShapes){x, y, sizes[CONV_WEIGHT]};
}

void prepare_conv(Trial *trial, const Case *entry) {
    ConvShapes shapes = conv_parameters(trial, entry);
    trial_input(trial, shapes.x, trial->precision, 2);
    if (entry->options & WITH_RESIDUAL)
        trial_input(trial, shapes.y, trial->precision, 2);
    bool widened = entry->attributes.precise && trial->precision != TYPE_F64;
    trial_output(trial, shapes.y, widened ? TYPE_F32 : trial->precision);
}

void prepare_conv_input_gradient(Trial *trial, const Case *entry) {
    Case unbiased = *entry;
    unbiased.options &= ~WITH_BIAS;
    ConvShapes shapes = conv_parameters(trial, &unbiased);
    trial_input(trial, shapes.y, trial->precision, 1);
    trial_output(trial, shapes.x, trial->precision);
}

// A sum over rows may cancel, and is then no more exact than a typical one.
static Check *expect_summed_gradient(Trial *trial, int parameter, size_t count) {
    Check *check = trial_gradient(trial, parameter, count);
    check->scale = sqrt((double)shape_rows(trial->call.inputs[0].shape));
    return check;
}

// Libraries may round these gradients to the precision.
void prepare_conv_weight_gradient(Trial *trial, const Case *entry) {
    ConvShapes shapes = conv_parameters(trial, entry);
    trial_input(trial, shapes.y, trial->precision, 1);
    trial_input(trial, shapes.x, trial->precision, 2);
    if (!(entry->options & NO_FIRST_GRADIENT))
        expect_summed_gradient(trial, CONV_WEIGHT, shapes.weight_count)->tolerance = tolerance_of(trial->precision);
    if (entry->options & WITH_BIAS && !(entry->options & NO_SECOND_GRADIENT))
        expect_summed_gradient(trial, CONV_BIAS, shapes.y.channels)->tolerance = tolerance_of(trial->precision);
}

// Makes the parameters and x, whose channels each get a mean and a spread of their own.
static View norm_operands(Trial *trial, const Case *entry) {
    Shape shape = trial_widen(trial, entry->shape);
    size_t channels = shape.channels;
    float **parameters = trial->call.parameters;
    trial_parameters(trial, (size_t[]){channels, channels, channels, channels});
    trial_fill(trial, parameters[NORM_GAMMA], channels, TYPE_F32, -2, 2);
    trial_fill(trial, parameters[NORM_BETA], channels, TYPE_F32, -1, 1);
    trial_fill(trial, parameters[NORM_MEAN], channels, TYPE_F32, -1, 1);
    trial_fill(trial, parameters[NORM_VARIANCE], channels, TYPE_F32, 0.3, 2);
    View x = trial_input(trial, shape, trial->precision, 2);
    for (int channel = 0; channel < shape.channels; channel++) {
        double mean = random_uniform(&trial->random, -1, 1) + (entry->options & LARGE_MEAN ? 100 : 0);
        double spread = channel == 5 ? 0 : random_uniform(&trial->random, 0.5, 1.5);
        for (size_t row = 0; row < shape_rows(shape); row++)
            view_set(x, row, channel, (spread > 0 ? mean : 0.25) + spread * view_get(x, row, channel));
    }
    return x;
}

// Subtracting a mean of 100 in f32 loses two digits. Taking the variance from plain f32 sums would lose four.
static void allow_for_mean(Trial *trial, const Case *entry) {
    for (int i = 0; entry->options & LARGE_MEAN && i < trial->check_count; i++)
        trial->checks[i].tolerance = fmax(trial->checks[i].tolerance, 5e-5);
}

static Shape saved_shape(View x) {
    return (Shape){1, 1, 2, x.shape.channels};
}

void prepare_batchnorm(Trial *trial, const Case *entry) {
    View x = norm_operands(trial, entry);
    if (entry->options & NOT_FINITE)
        view_set(x, shape_rows(x.shape) / 2, x.shape.channels / 2, INFINITY);
    if (entry->options & WITH_RESIDUAL)
        trial_input(trial, x.shape, trial->precision, 1);
    trial_output(trial, x.shape, trial->precision)->scale = 1;
    if (entry->attributes.batch_statistics) {
        trial_keep_dense(trial);
        Check *means = trial_output(trial, saved_shape(x), TYPE_F32);
        float *saved = means->view.data, **parameters = trial->call.parameters;
        *means = (Check){"the saved mean", view_of_array(saved, x.shape.channels, TYPE_F32), means->tolerance, 1};
        trial_check(trial, "the saved inverse deviation",
                    view_of_array(saved + x.shape.channels, x.shape.channels, TYPE_F32));
        trial_check(trial, "the running mean", view_of_array(parameters[NORM_MEAN], x.shape.channels, TYPE_F32))
            ->scale = 1;
        trial_check(trial, "the running variance",
                    view_of_array(parameters[NORM_VARIANCE], x.shape.channels, TYPE_F32));
    }
    allow_for_mean(trial, entry);
}

// Runs the forward call without its activation, which also fills `saved`. Where a rounding could put the result on
// the other side of one of the activation's kinks, the gradients that come in are then made zero.
static void add_summed_gradients(Trial *trial, const Case *entry, ReferenceKernel *forward, View saved) {
    Call call = trial->call;
    View x = call.inputs[0];
    double *inner = NEW(double, shape_count(x.shape));
    call.attributes.activation = ACTIVATION_LINEAR;
    call.attributes.momentum = 0;
    call.input_count = 1;
    call.outputs[0] = (View){inner, x.shape, x.shape.channels, TYPE_F64};
    call.outputs[1] = saved;
    forward(&trial->context, &call);
    for (int i = 0; i < entry->count; i++) {
        View dy = trial_input(trial, x.shape, trial->precision, 1);
        for (size_t k = 0; k < shape_count(x.shape); k++)
            if (fabs(inner[k]) < 1e-3 || fabs(fabs(inner[k]) - 3) < 1e-3)
                view_set(dy, k / x.shape.channels, (int)(k % x.shape.channels), 0);
    }
    free(inner);
    trial_output(trial, x.shape, trial->precision)->scale = 0.25;
}

void prepare_batchnorm_gradient(Trial *trial, const Case *entry) {
    View x = norm_operands(trial, entry), saved = {0};
    bool statistics = entry->attributes.batch_statistics;
    if (statistics) {
        trial_keep_dense(trial);
        saved = trial_input(trial, saved_shape(x), TYPE_F32, 1);
    }
    add_summed_gradients(trial, entry, reference_batchnorm, saved);
    if (statistics && !(entry->options & NO_FIRST_GRADIENT))
        expect_summed_gradient(trial, NORM_GAMMA, x.shape.channels);
    if (statistics && !(entry->options & NO_SECOND_GRADIENT))
        expect_summed_gradient(trial, NORM_BETA, x.shape.channels);
    // In bf16 the activation's slope may be rough, and these sums are no better than their terms.
    for (int i = 0; trial->precision == TYPE_BF16 && i < trial->check_count; i++)
        trial->checks[i].tolerance = fmax(trial->checks[i].tolerance, 2e-3);
    allow_for_mean(trial, entry);
}

static Shape activation_operands(Trial *trial, const Case *entry) {
    Shape shape = trial_widen(trial, entry->shape);
    size_t biases = entry->options & WITH_BIAS ? shape.channels : 0;
    trial_parameters(trial, (size_t[MOST_PARAMETERS]){biases});
    trial_fill(trial, trial->call.parameters[0], biases, TYPE_F32, -1, 1);
    return trial_input(trial, shape, trial->precision, entry->options & SATURATED ? 300 : 5).shape;
}

void prepare_activation(Trial *trial, const Case *entry) {
    Shape shape = activation_operands(trial, entry);
    if (entry->options & WITH_RESIDUAL)
        trial_input(trial, shape, trial->precision, 1);
    trial_output(trial, shape, trial->precision);
}

void prepare_activation_gradient(Trial *trial, const Case *entry) {
    activation_operands(trial, entry);
    add_summed_gradients(trial, entry, reference_activation, (View){0});
}

// One addition has one right answer, so this also shows that values are rounded to nearest.
void prepare_add(Trial *trial, const Case *entry) {
    Shape shape = trial_widen(trial, entry->shape);
    for (int i = 0; i < entry->count; i++)
        trial_input(trial, shape, trial_type(trial, entry), entry->options & IN_BYTES ? 256 : 2);
    Check *sum = trial_output(trial, shape, trial_type(trial, entry));
    if (entry->count <= 2)
        sum->tolerance = 0;
}

// All are negative, so that padding would win if it took part as zeros.
static double pool_value(Trial *trial, const Case *entry) {
    double value = random_uniform(&trial->random, -4, -1);
    if (entry->options & IN_BYTES)
        return -63 * value;
    return entry->options & WITH_TIES ? floor(value) : value;
}

void prepare_maxpool(Trial *trial, const Case *entry) {
    View x = trial_input(trial, trial_widen(trial, entry->shape), trial_type(trial, entry), 1);
    for (size_t row = 0; row < shape_rows(x.shape); row++)
        for (int channel = 0; channel < x.shape.channels; channel++)
            view_set(x, row, channel, pool_value(trial, entry));
    Shape shape = window_output(x.shape, entry->attributes);
    trial_output(trial, shape, x.type)->tolerance = 0;
    trial_keep_dense(trial);
    if (entry->options & WITH_WINNER)
        trial_output(trial, shape, TYPE_U8);
}

void prepare_maxpool_gradient(Trial *trial, const Case *entry) {
    Shape input = trial_widen(trial, entry->shape), output = window_output(input, entry->attributes);
    trial_input(trial, output, trial->precision, 1);
    trial_keep_dense(trial);
    View winner = trial_input(trial, output, TYPE_U8, 1);
    trial_output(trial, input, trial->precision);

    double *x = NEW(double, shape_count(input)), *y = NEW(double, shape_count(output));
    for (size_t i = 0; i < shape_count(input); i++)
        x[i] = pool_value(trial, entry);
    Call forward = {.attributes = entry->attributes,
                    .output_count = 2,
                    .inputs = {{x, input, input.channels, TYPE_F64}},
                    .outputs = {{y, output, output.channels, TYPE_F64}, winner}};
    reference_maxpool(&trial->context, &forward);
    free(x);
    free(y);
}

static Shape upsampled(Shape shape, int stride) {
    return (Shape){shape.batch, shape.height * stride, shape.width * stride, shape.channels};
}

void prepare_upsample(Trial *trial, const Case *entry) {
    View x = trial_input(trial, trial_widen(trial, entry->shape), trial_type(trial, entry), 200);
    trial_output(trial, upsampled(x.shape, entry->attributes.stride), x.type)->tolerance = 0;
}

void prepare_upsample_gradient(Trial *trial, const Case *entry) {
    Shape shape = trial_widen(trial, entry->shape);
    trial_input(trial, upsampled(shape, entry->attributes.stride), trial->precision, 1);
    trial_output(trial, shape, trial->precision);
}
