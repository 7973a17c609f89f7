// Batch norm, activation and residual in one, and their gradient. A bare activation is the same with a scale of 1.
// Nothing is stored between the two but x: the gradient's two passes both recompute the activation's slope.
#include "nn/backend/cpu/kernels/kernels.h"
#include "nn/math/activation.h"

// A block of rows is swept one vector of channels at a time, so coefficients and sums stay in registers.
enum { BLOCK_ROWS = 16 };

typedef enum { MOMENTS, APPLY, GRADIENT_SUMS, GRADIENT } Pass;

// For each channel, y = activation((x - CENTRE) * SCALE + SHIFT). With dz the gradient at the activation's input,
// dx = dz * SCALE - (x - CENTRE) * TILT - OFFSET.
enum { CENTRE, SCALE, SHIFT, TILT, OFFSET, COEFFICIENTS };

typedef double Doubles __attribute__((vector_size(8 * LANES), aligned(8)));

typedef struct {
    View x, output;
    View others[MOST_SUMMED_GRADIENTS]; // the residual, or the dy
    int other_count;
    Activation activation;
    size_t width; // the channels, in whole cache lines
    float *coefficients[COEFFICIENTS];
    double *sums; // [parts][2][width]
} Job;

static size_t job_width(const View *x) {
    return whole_lines(x->shape.channels * sizeof(float)) / sizeof(float);
}

size_t KERNEL(sum_rows_scratch_size)(const View *view, const Workspace *work) {
    return job_width(view) * (COEFFICIENTS * sizeof(float) + 2 * sizeof(double) * work->threads);
}

static size_t scratch_size(const Call *call, const Workspace *work) {
    return KERNEL(sum_rows_scratch_size)(&call->inputs[0], work);
}

static Job job_over(const View *x, const Workspace *work) {
    Job job = {.x = *x, .width = job_width(x)};
    float *floats = memset(work->scratch, 0, COEFFICIENTS * job.width * sizeof(float));
    for (int i = 0; i < COEFFICIENTS; i++)
        job.coefficients[i] = floats + i * job.width;
    job.sums = (double *)(floats + COEFFICIENTS * job.width);
    return job;
}

static Job job_of(const Call *call, const Workspace *work, int first_other) {
    Job job = job_over(&call->inputs[0], work);
    job.output = call->outputs[0];
    job.activation = call->attributes.activation;
    for (int i = first_other; i < call->input_count; i++)
        job.others[job.other_count++] = call->inputs[i];
    return job;
}

// One vector of channels, row after row.
typedef struct {
    char *at;
    size_t step, ahead;
} Cursor;

FORMULA Cursor cursor_at(Type type, const View *view, size_t row, int channel) {
    size_t step = view->stride * type_size(type);
    return (Cursor){(char *)view->data + row * step + channel * type_size(type), step,
                    BLOCK_ROWS * step * (step < 256 ? 4 : 1)};
}

FORMULA char *cursor_next(Cursor *cursor) {
    char *at = cursor->at;
    __builtin_prefetch(at + cursor->ahead);
    cursor->at += cursor->step;
    return at;
}

FORMULA void sweep_column(Pass pass, Type type, Activation activation, const Job *job, Range rows, int channel,
                          int count, double *sums) {
    Real terms[COEFFICIENTS], first = {0}, second = {0};
#pragma GCC unroll 8
    for (int i = 0; i < COEFFICIENTS; i++)
        terms[i] = floats_load(job->coefficients[i] + channel, LANES);
    Cursor x = cursor_at(type, &job->x, rows.first, channel), others[MOST_SUMMED_GRADIENTS];
    Cursor output = cursor_at(type, &job->output, rows.first, channel);
    int other_count = pass == MOMENTS ? 0 : pass == APPLY ? job->other_count > 0 : job->other_count;
#pragma GCC unroll 8
    for (int i = 0; i < MOST_SUMMED_GRADIENTS; i++)
        others[i] = i < other_count ? cursor_at(type, &job->others[i], rows.first, channel) : x;
    for (size_t row = rows.first; row < rows.end; row++) {
        Real centred = real_load(type, cursor_next(&x), 0, count) - terms[CENTRE];
        Real z = centred * terms[SCALE] + terms[SHIFT], other = {0};
#pragma GCC unroll 8
        for (int i = 0; i < MOST_SUMMED_GRADIENTS; i++)
            if (i < other_count) {
                Real value = real_load(type, cursor_next(&others[i]), 0, count);
                other = i ? other + value : value;
            }
        Real summand = pass == MOMENTS ? centred : other * activation_slope(activation, z);
        first += summand;
        second += summand * centred;
        if (pass == APPLY)
            real_store(type, cursor_next(&output), 0, count, activate(activation, z) + other);
        if (pass == GRADIENT)
            real_store(type, cursor_next(&output), 0, count,
                       summand * terms[SCALE] - (centred * terms[TILT] + terms[OFFSET]));
    }
    if (pass == MOMENTS || pass == GRADIENT_SUMS) {
        *(Doubles *)(sums + channel) += __builtin_convertvector(first, Doubles);
        *(Doubles *)(sums + job->width + channel) += __builtin_convertvector(second, Doubles);
    }
}

FORMULA void sweep_rows(Pass pass, Type type, Activation activation, const Job *job, Range rows, double *sums) {
    int channels = job->x.shape.channels, whole = channels / LANES * LANES;
    for (size_t row = rows.first; row < rows.end; row += BLOCK_ROWS) {
        Range block = {row, LESSER(row + BLOCK_ROWS, rows.end)};
        for (int channel = 0; channel < whole; channel += LANES)
            sweep_column(pass, type, activation, job, block, channel, LANES, sums);
        if (whole < channels)
            sweep_column(pass, type, activation, job, block, whole, channels % LANES, sums);
    }
}

// SiLU gets loops of its own; the other activations are told apart inside theirs.
FORMULA void sweep_part(Pass pass, const Job *job, int part, int parts) {
    Range rows = range_part(shape_rows(job->x.shape), part, parts);
    double *sums = memset(job->sums + 2 * job->width * part, 0, 2 * job->width * sizeof(double));
    bool silu = pass == MOMENTS || job->activation == ACTIVATION_SILU, bf16 = job->x.type == TYPE_BF16;
    if (silu && bf16)
        sweep_rows(pass, TYPE_BF16, ACTIVATION_SILU, job, rows, sums);
    else if (silu)
        sweep_rows(pass, TYPE_F32, ACTIVATION_SILU, job, rows, sums);
    else
        sweep_rows(pass, bf16 ? TYPE_BF16 : TYPE_F32, job->activation, job, rows, sums);
}

static void sweep(Pass pass, const Job *job, int parts) {
#pragma omp parallel for
    for (int part = 0; part < parts; part++)
        if (pass == MOMENTS)
            sweep_part(MOMENTS, job, part, parts);
        else if (pass == APPLY)
            sweep_part(APPLY, job, part, parts);
        else if (pass == GRADIENT_SUMS)
            sweep_part(GRADIENT_SUMS, job, part, parts);
        else
            sweep_part(GRADIENT, job, part, parts);
    for (size_t part = 1; (pass == MOMENTS || pass == GRADIENT_SUMS) && part < (size_t)parts; part++)
        for (size_t i = 0; i < 2 * job->width; i++)
            job->sums[i] += job->sums[2 * job->width * part + i];
}

void KERNEL(sum_rows)(const View *view, const Workspace *work, float *sums) {
    Job job = job_over(view, work);
    job.output = *view;
    sweep(MOMENTS, &job, work->threads);
    for (int channel = 0; channel < view->shape.channels; channel++)
        sums[channel] = (float)job.sums[channel];
}

// Moments are taken about the mean of a few rows, so that a mean far from zero costs no accuracy.
static void guess_centres(const Job *job) {
    enum { SAMPLES = 8 };
    size_t rows = shape_rows(job->x.shape);
    for (int channel = 0; channel < job->x.shape.channels; channel += LANES) {
        Real sum = {0};
        for (size_t i = 0; i < SAMPLES; i++)
            sum += row_load(job->x.type, &job->x, rows * (2 * i + 1) / (2 * SAMPLES + 1), channel);
        floats_store(job->coefficients[CENTRE] + channel, LANES, sum / (float)SAMPLES);
    }
}

static void take_statistics(const Call *call, const Job *job, int parts) {
    guess_centres(job);
    sweep(MOMENTS, job, parts);
    float *means = (float *)view_row(&call->outputs[1], 0), *inverses = (float *)view_row(&call->outputs[1], 1);
    float *running_means = call->parameters[NORM_MEAN], *running_variances = call->parameters[NORM_VARIANCE];
    double rows = (double)shape_rows(job->x.shape), momentum = call->attributes.momentum;
    for (int channel = 0; channel < job->x.shape.channels; channel++) {
        double drift = job->sums[channel] / rows, mean = job->coefficients[CENTRE][channel] + drift;
        double variance = job->sums[job->width + channel] / rows - drift * drift;
        variance = variance < 0 ? 0 : variance;
        means[channel] = (float)mean;
        inverses[channel] = 1 / sqrtf((float)variance + call->attributes.epsilon);
        double unbiased = variance * rows / GREATER(rows - 1, 1);
        if (isfinite((float)mean) && isfinite((float)unbiased)) {
            running_means[channel] = (float)((1 - momentum) * running_means[channel] + momentum * mean);
            running_variances[channel] = (float)((1 - momentum) * running_variances[channel] + momentum * unbiased);
        }
    }
}

// `saved` is NULL unless the batch's statistics are used.
static void set_coefficients(const Call *call, const Job *job, const View *saved) {
    float *const *parameters = call->parameters;
    bool norm = call->kind == OP_BATCHNORM || call->kind == OP_BATCHNORM_GRADIENT;
    const float *shifts = parameters[norm ? NORM_BETA : 0];
    for (int channel = 0; channel < job->x.shape.channels; channel += LANES) {
        int count = job->x.shape.channels - channel;
        Real centre = {0}, scale = real_of(1);
        if (saved) {
            centre = row_load(TYPE_F32, saved, 0, channel);
            scale = row_load(TYPE_F32, saved, 1, channel);
        } else if (norm) {
            centre = floats_load(parameters[NORM_MEAN] + channel, count);
            scale /= real_sqrt(floats_load(parameters[NORM_VARIANCE] + channel, count) + call->attributes.epsilon);
        }
        if (norm)
            scale *= floats_load(parameters[NORM_GAMMA] + channel, count);
        floats_store(job->coefficients[CENTRE] + channel, LANES, centre);
        floats_store(job->coefficients[SCALE] + channel, LANES, scale);
        if (shifts)
            floats_store(job->coefficients[SHIFT] + channel, LANES, floats_load(shifts + channel, count));
    }
}

static void normalize(const Call *call, const Workspace *work) {
    bool statistics = call->kind == OP_BATCHNORM && call->attributes.batch_statistics;
    Job job = job_of(call, work, 1);
    if (statistics)
        take_statistics(call, &job, work->threads);
    set_coefficients(call, &job, statistics ? &call->outputs[1] : NULL);
    sweep(APPLY, &job, work->threads);
}

// What reaches x through the batch's mean and variance, and the parameters' gradients, come from the same two sums.
static void take_gradient_sums(const Call *call, const Job *job, int parts) {
    sweep(GRADIENT_SUMS, job, parts);
    const float *inverses = (const float *)view_row(&call->inputs[1], 1);
    double share = 1 / (double)shape_rows(job->x.shape);
    for (int channel = 0; channel < job->x.shape.channels; channel++) {
        double by_beta = job->sums[channel], by_gamma = job->sums[job->width + channel] * inverses[channel];
        double scale = job->coefficients[SCALE][channel] * share;
        job->coefficients[TILT][channel] = (float)(scale * by_gamma * inverses[channel]);
        job->coefficients[OFFSET][channel] = (float)(scale * by_beta);
        if (call->gradients[NORM_GAMMA])
            call->gradients[NORM_GAMMA][channel] = (float)by_gamma;
        if (call->gradients[NORM_BETA])
            call->gradients[NORM_BETA][channel] = (float)by_beta;
    }
}

static void normalize_gradient(const Call *call, const Workspace *work) {
    bool statistics = call->kind == OP_BATCHNORM_GRADIENT && call->attributes.batch_statistics;
    Job job = job_of(call, work, statistics ? 2 : 1);
    set_coefficients(call, &job, statistics ? &call->inputs[1] : NULL);
    if (statistics)
        take_gradient_sums(call, &job, work->threads);
    sweep(GRADIENT, &job, work->threads);
}

const Kernel KERNEL(normalize) = {normalize, scratch_size};
const Kernel KERNEL(normalize_gradient) = {normalize_gradient, scratch_size};
