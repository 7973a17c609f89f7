// Batch norm, activation and residual in one, and their gradient. A bare activation is the same with a scale of 1.
// Nothing is kept between the two but x, from which the gradient recomputes the activation's slope.
#include "nn/backend/cpu/kernels/kernels.h"
#include "nn/math/activation.h"

// A block of rows is swept one vector of channels at a time, so coefficients and sums stay in registers.
enum { GROUP_ROWS = 4, BLOCK_BYTES = 4096, FEWEST_BLOCK_ROWS = 16, MOST_BLOCK_ROWS = 64, PREFETCH_BYTES = 8192 };

// With dz the gradient at the activation's input:
typedef enum {
    MOMENTS,    // sums of x - CENTRE and of its square
    APPLY,      // y = activation((x - CENTRE) * SCALE + SHIFT) + residual
    GRADIENT,   // dx = dz * SCALE, with sums of dz and of dz * (x - CENTRE)
    CORRECTION, // dx -= (x - CENTRE) * TILT + OFFSET, for what reaches x through the batch's statistics
} Pass;

enum { CENTRE, SCALE, SHIFT, TILT, OFFSET, COEFFICIENTS };

typedef double Doubles __attribute__((vector_size(8 * LANES), aligned(8)));

typedef struct {
    View x, output;
    View others[MOST_SUMMED_GRADIENTS]; // the residual, or the dy
    int other_count;
    Activation activation;
    size_t width; // the channels, in whole cache lines
    float *coefficients[COEFFICIENTS];
    size_t block_rows, rows_ahead;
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
    size_t row_size = x->shape.channels * type_size(x->type),
           fitting = BLOCK_BYTES / row_size / GROUP_ROWS * GROUP_ROWS;
    job.block_rows = LESSER(GREATER(fitting, FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS);
    job.rows_ahead = GREATER(job.block_rows, PREFETCH_BYTES / row_size);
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

FORMULA Cursor cursor_at(Type type, const Job *job, const View *view, size_t row, int channel) {
    size_t step = view->stride * type_size(type);
    return (Cursor){(char *)view->data + row * step + channel * type_size(type), step, job->rows_ahead * step};
}

FORMULA char *cursor_next(Cursor *cursor) {
    char *at = cursor->at;
    __builtin_prefetch(at + cursor->ahead);
    cursor->at += cursor->step;
    return at;
}

// What stays in registers down a column.
typedef struct {
    Real terms[COEFFICIENTS], sums[2];
    Cursor x, others[MOST_SUMMED_GRADIENTS], output;
    int other_count, count;
} Column;

// The sigmoid is one long chain of dependent steps, so several rows are loaded before any is worked on: the compiler
// then interleaves their chains (see cpu.mk).
FORMULA void sweep_group(Pass pass, Type type, Activation activation, int rows, Column *column) {
    const Real *terms = column->terms;
    Real x[GROUP_ROWS], other[GROUP_ROWS] = {0}, result[GROUP_ROWS];
    UNROLLED (i, MOST_SUMMED_GRADIENTS) {
        if (i >= column->other_count)
            break;
        UNROLLED (row, rows) {
            Real value = real_load(type, cursor_next(&column->others[i]), 0, column->count);
            other[row] = i ? other[row] + value : value;
        }
    }
    UNROLLED (row, rows)
        x[row] = real_load(type, cursor_next(&column->x), 0, column->count);
    UNROLLED (row, rows) {
        Real centred = x[row] - terms[CENTRE], z = centred * terms[SCALE] + terms[SHIFT];
        Real summand = pass == MOMENTS ? centred : other[row] * activation_slope(activation, z);
        column->sums[0] += summand;
        column->sums[1] += summand * centred;
        result[row] = pass == APPLY      ? activate_as(activation, z, type == TYPE_BF16) + other[row]
                      : pass == GRADIENT ? summand * terms[SCALE]
                                         : other[row] - (centred * terms[TILT] + terms[OFFSET]);
    }
    if (pass != MOMENTS)
        UNROLLED (row, rows)
            real_store(type, cursor_next(&column->output), 0, column->count, result[row]);
}

FORMULA void sweep_column(Pass pass, Type type, Activation activation, int group, const Job *job, Range rows,
                          int channel, int count, double *sums) {
    Column column = {.x = cursor_at(type, job, &job->x, rows.first, channel),
                     .output = cursor_at(type, job, &job->output, rows.first, channel),
                     .other_count = pass == MOMENTS    ? 0
                                    : pass == APPLY    ? job->other_count > 0
                                    : pass == GRADIENT ? GREATER(job->other_count, 1)
                                                       : 1,
                     .count = count};
    UNROLLED (i, COEFFICIENTS)
        column.terms[i] = floats_load(job->coefficients[i] + channel, LANES);
    UNROLLED (i, MOST_SUMMED_GRADIENTS)
        column.others[i] =
            i < column.other_count ? cursor_at(type, job, &job->others[i], rows.first, channel) : column.x;
    for (size_t row = rows.first; row < rows.end; row += group)
        sweep_group(pass, type, activation, group, &column);
    if (pass == MOMENTS || pass == GRADIENT)
        UNROLLED (i, 2)
            *(Doubles *)(sums + i * job->width + channel) += __builtin_convertvector(column.sums[i], Doubles);
}

// `rows` are a multiple of `group`.
FORMULA void sweep_rows(Pass pass, Type type, Activation activation, int group, const Job *job, Range rows,
                        double *sums) {
    int channels = job->x.shape.channels, whole = group > 1 ? channels / LANES * LANES : 0;
    for (size_t row = rows.first; row < rows.end; row += job->block_rows) {
        Range block = {row, LESSER(row + job->block_rows, rows.end)};
        for (int channel = 0; channel < whole; channel += LANES)
            sweep_column(pass, type, activation, group, job, block, channel, LANES, sums);
        for (int channel = whole; channel < channels; channel += LANES)
            sweep_column(pass, type, activation, group, job, block, channel,
                         group > 1 ? channels % LANES : channels - channel, sums);
    }
}

// SiLU gets loops of its own. The other activations, and the last few rows, take a general one.
FORMULA void sweep_part(Pass pass, const Job *job, int part, int parts) {
    Range rows = range_part(shape_rows(job->x.shape), part, parts), grouped = {rows.first, rows.first};
    double *sums = memset(job->sums + 2 * job->width * part, 0, 2 * job->width * sizeof(double));
    if (pass == MOMENTS || pass == CORRECTION || job->activation == ACTIVATION_SILU)
        grouped.end = rows.end - (rows.end - rows.first) % GROUP_ROWS;
    bool bf16 = job->x.type == TYPE_BF16;
    if (bf16)
        sweep_rows(pass, TYPE_BF16, ACTIVATION_SILU, GROUP_ROWS, job, grouped, sums);
    else
        sweep_rows(pass, TYPE_F32, ACTIVATION_SILU, GROUP_ROWS, job, grouped, sums);
    sweep_rows(pass, bf16 ? TYPE_BF16 : TYPE_F32, job->activation, 1, job, (Range){grouped.end, rows.end}, sums);
}

static void sweep(Pass pass, const Job *job, int parts) {
#pragma omp parallel for
    for (int part = 0; part < parts; part++)
        if (pass == MOMENTS)
            sweep_part(MOMENTS, job, part, parts);
        else if (pass == APPLY)
            sweep_part(APPLY, job, part, parts);
        else if (pass == GRADIENT)
            sweep_part(GRADIENT, job, part, parts);
        else
            sweep_part(CORRECTION, job, part, parts);
    for (size_t part = 1; (pass == MOMENTS || pass == GRADIENT) && part < (size_t)parts; part++)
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

// The correction and the parameters' gradients come from the same two sums.
static void use_gradient_sums(const Call *call, const Job *job) {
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
    sweep(GRADIENT, &job, work->threads);
    if (!statistics)
        return;
    use_gradient_sums(call, &job);
    job.others[0] = job.output;
    sweep(CORRECTION, &job, work->threads);
}

const Kernel KERNEL(normalize) = {normalize, scratch_size};
const Kernel KERNEL(normalize_gradient) = {normalize_gradient, scratch_size};
