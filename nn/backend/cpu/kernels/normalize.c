// Batch norm, activation and residual in one, and their gradient. A bare activation is the same with a scale of 1.
// Nothing is kept between the two but x, from which the gradient recomputes the activation's slope.
#include "nn/backend/cpu/kernels/curve.h"
#include "nn/backend/cpu/kernels/direct.h"
#include "nn/math/moments.h"

// A block of rows is swept one or two vectors of channels at a time, so coefficients and sums stay in registers.
enum { GROUP = 4, MOST_VECTORS = 2, ANY_OTHERS = -1 };
enum { BLOCK_BYTES = 8192, FEWEST_BLOCK_ROWS = 32, MOST_BLOCK_ROWS = 128, PREFETCH_BYTES = 8192 };

// With dz the gradient at the activation's input:
typedef enum {
    MOMENTS,    // sums of x - CENTRE and of its square
    APPLY,      // y = activation((x - CENTRE) * SCALE + SHIFT) + residual
    GRADIENT,   // dx = dz * SCALE, with sums of dz and of dz * (x - CENTRE)
    CORRECTION, // dx -= (x - CENTRE) * TILT + OFFSET, for what reaches x through the batch's statistics
} Pass;

enum { CENTRE, SCALE, SHIFT, TILT, OFFSET, COEFFICIENTS };

typedef struct {
    View x, output;
    View others[MOST_SUMMED_GRADIENTS]; // the residual, or the dy
    int other_count;
    Activation activation;
    Curve curve;  // of the activation, or in a gradient of its slope
    size_t width; // the channels, in whole cache lines
    float *coefficients[COEFFICIENTS];
    size_t block_rows, rows_ahead;
    double *sums; // [2][width] for each part
} Job;

static size_t job_width(const View *x) {
    return whole_lines(x->shape.channels * sizeof(float)) / sizeof(float);
}

// In doubles, from one part's sums to the next's.
static size_t sums_step(size_t width) {
    return 2 * width + THREAD_GAP / sizeof(double);
}

size_t KERNEL(sum_rows_scratch_size)(const View *view, const Workspace *work) {
    size_t width = job_width(view);
    return width * COEFFICIENTS * sizeof(float) + THREAD_GAP + sums_step(width) * sizeof(double) * work->threads;
}

static size_t scratch_size(const Call *call, const Workspace *work) {
    return KERNEL(sum_rows_scratch_size)(&call->inputs[0], work);
}

static Job job_over(const View *x, const Workspace *work) {
    Job job = {.x = *x, .width = job_width(x)};
    size_t row_size = x->shape.channels * type_size(x->type), fitting = BLOCK_BYTES / row_size / GROUP * GROUP;
    job.block_rows = LESSER(GREATER(fitting, FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS);
    job.rows_ahead = GREATER(job.block_rows, PREFETCH_BYTES / row_size);
    float *floats = memset(work->scratch, 0, COEFFICIENTS * job.width * sizeof(float));
    for (int i = 0; i < COEFFICIENTS; i++)
        job.coefficients[i] = floats + i * job.width;
    job.sums = (double *)(floats + COEFFICIENTS * job.width + THREAD_GAP / sizeof(float));
    return job;
}

// In bf16, x is so much coarser than our arithmetic that CENTRE can go into the other coefficients at no loss.
FORMULA bool folds_centre(Type type) {
    return type == TYPE_BF16;
}

FORMULA bool takes_curve(Type type, Activation activation) {
    return HAS_CURVES && type == TYPE_BF16 && activation == ACTIVATION_SILU;
}

static Job job_of(const Call *call, const Workspace *work, int first_other) {
    Job job = job_over(&call->inputs[0], work);
    job.output = call->outputs[0];
    job.activation = call->attributes.activation;
    if (takes_curve(job.x.type, job.activation))
        job.curve = silu_curve(call->kind == OP_BATCHNORM_GRADIENT || call->kind == OP_ACTIVATION_GRADIENT);
    for (int i = first_other; i < call->input_count; i++)
        job.others[job.other_count++] = call->inputs[i];
    return job;
}

// A column of channels, row after row.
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
    __asm__("" : "+r"(cursor->at)); // or the compiler keeps a pointer for each row of a group, and spills them
    return at;
}

FORMULA void add_to_doubles(double *sums, Real x) {
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
        sums[lane] += x[lane];
}

// The constants that a loop is compiled for.
typedef struct {
    Pass pass;
    Type type;
    Activation activation;
    int others;        // or ANY_OTHERS
    int rows, vectors; // of a group
} Form;

// What stays in registers down a column.
typedef struct {
    Real terms[MOST_VECTORS][COEFFICIENTS], sums[MOST_VECTORS][2];
    Curve curve;
    Cursor x, others[MOST_SUMMED_GRADIENTS], output;
    int other_count, count;
} Column;

FORMULA Real activation_or_slope(Form form, const Column *column, Real z) {
    bool roughly = form.type == TYPE_BF16;
    if (takes_curve(form.type, form.activation))
        return curve_at(&column->curve, z);
    return form.pass == APPLY ? activate_as(form.activation, z, roughly)
                              : activation_slope_as(form.activation, z, roughly);
}

FORMULA void load_group(Form form, Cursor *cursor, int count, bool add, Real *values) {
    UNROLLED (row, form.rows) {
        const char *at = cursor_next(cursor);
        UNROLLED (vector, form.vectors) {
            Real value = real_load(form.type, at, (size_t)vector * LANES, count);
            *values = add ? *values + value : value;
            values++;
        }
    }
}

FORMULA void store_group(Form form, Cursor *cursor, int count, const Real *values) {
    UNROLLED (row, form.rows)
        if (form.vectors == 2)
            floats_store((float *)cursor_next(cursor), LANES, words_of(values[2 * row], values[2 * row + 1]));
        else
            real_store(form.type, cursor_next(cursor), 0, count, values[row]);
}

// An activation is one long chain of dependent steps, so a whole group is loaded before any of it is worked on: the
// compiler then interleaves the chains (see cpu.mk).
FORMULA void sweep_group(Form form, Column *column) {
    Pass pass = form.pass;
    Real x[GROUP], other[GROUP] = {0}, result[GROUP], sums[MOST_VECTORS][2];
    UNROLLED (i, MOST_SUMMED_GRADIENTS)
        if (i < column->other_count)
            load_group(form, &column->others[i], column->count, i > 0, other);
    load_group(form, &column->x, column->count, false, x);
    UNROLLED (i, form.rows * form.vectors) {
        const Real *terms = column->terms[i % form.vectors];
        Real centred = pass == MOMENTS || !folds_centre(form.type) ? x[i] - terms[CENTRE] : x[i];
        Real curved = activation_or_slope(form, column, centred * terms[SCALE] + terms[SHIFT]);
        Real summand = pass == MOMENTS ? centred : other[i] * curved, *sum = sums[i % form.vectors];
        sum[0] = i < form.vectors ? summand : sum[0] + summand;
        sum[1] = i < form.vectors ? summand * centred : sum[1] + summand * centred;
        result[i] = pass == APPLY      ? (form.others ? curved + other[i] : curved)
                    : pass == GRADIENT ? summand * terms[SCALE]
                                       : other[i] - (centred * terms[TILT] + terms[OFFSET]);
    }
    UNROLLED (i, 2 * form.vectors)
        column->sums[i / 2][i % 2] += sums[i / 2][i % 2];
    if (pass != MOMENTS)
        store_group(form, &column->output, column->count, result);
}

FORMULA void sweep_column(Form form, const Job *job, Range rows, int channel, int count, double *sums) {
    Column column = {.curve = job->curve,
                     .x = cursor_at(form.type, job, &job->x, rows.first, channel),
                     .output = cursor_at(form.type, job, &job->output, rows.first, channel),
                     .other_count = form.others == ANY_OTHERS ? job->other_count : form.others,
                     .count = count};
    UNROLLED (vector, form.vectors)
        UNROLLED (i, COEFFICIENTS)
            column.terms[vector][i] = floats_load(job->coefficients[i] + channel + (ptrdiff_t)vector * LANES, LANES);
    UNROLLED (i, MOST_SUMMED_GRADIENTS)
        column.others[i] =
            i < column.other_count ? cursor_at(form.type, job, &job->others[i], rows.first, channel) : column.x;
    for (size_t row = rows.first; row < rows.end; row += form.rows)
        sweep_group(form, &column);
    if (form.pass == MOMENTS || form.pass == GRADIENT)
        UNROLLED (i, 2 * form.vectors)
            add_to_doubles(sums + i % 2 * job->width + channel + (ptrdiff_t)(i / 2) * LANES, column.sums[i / 2][i % 2]);
}

// `rows` are a multiple of the form's. In bf16, two vectors make a whole one to store.
FORMULA void sweep_rows(Form form, const Job *job, Range rows, double *sums) {
    Form wide = {form.pass, form.type, form.activation, form.others, GROUP / 2, 2};
    bool grouped = form.rows > 1, paired = grouped && DIRECT_TAKES_BF16 && form.type == TYPE_BF16;
    int channels = job->x.shape.channels;
    for (size_t row = rows.first; row < rows.end; row += job->block_rows) {
        Range block = {row, LESSER(row + job->block_rows, rows.end)};
        int channel = 0;
        for (; paired && channel + 2 * LANES <= channels; channel += 2 * LANES)
            sweep_column(wide, job, block, channel, LANES, sums);
        for (; grouped && channel + LANES <= channels; channel += LANES)
            sweep_column(form, job, block, channel, LANES, sums);
        for (; channel < channels; channel += LANES)
            sweep_column(form, job, block, channel, grouped ? channels % LANES : channels - channel, sums);
    }
}

FORMULA void sweep_groups(Pass pass, Type type, const Job *job, Range rows, double *sums) {
    int usual = pass == GRADIENT || pass == CORRECTION;
    if (pass == MOMENTS || pass == CORRECTION || job->other_count == usual)
        sweep_rows((Form){pass, type, ACTIVATION_SILU, usual, GROUP, 1}, job, rows, sums);
    else
        sweep_rows((Form){pass, type, ACTIVATION_SILU, pass == APPLY ? 1 : ANY_OTHERS, GROUP, 1}, job, rows, sums);
}

// SiLU gets loops of its own. The other activations, and the last few rows, take a general one.
FORMULA void sweep_part(Pass pass, const Job *job, int part, int parts) {
    Range rows = range_part(shape_rows(job->x.shape), part, parts), grouped = {rows.first, rows.first};
    double *sums = memset(job->sums + sums_step(job->width) * part, 0, 2 * job->width * sizeof(double));
    if (pass == MOMENTS || pass == CORRECTION || job->activation == ACTIVATION_SILU)
        grouped.end = rows.end - (rows.end - rows.first) % GROUP;
    bool bf16 = job->x.type == TYPE_BF16;
    if (bf16)
        sweep_groups(pass, TYPE_BF16, job, grouped, sums);
    else
        sweep_groups(pass, TYPE_F32, job, grouped, sums);
    Form general = {pass, bf16 ? TYPE_BF16 : TYPE_F32, job->activation, pass == MOMENTS ? 0 : ANY_OTHERS, 1, 1};
    sweep_rows(general, job, (Range){grouped.end, rows.end}, sums);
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
            job->sums[i] += job->sums[sums_step(job->width) * part + i];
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

// Returns the rows that the sums are then over.
static double pool_sums(const Job *job, const Context *context) {
    if (!context->sharing.statistics)
        return (double)shape_rows(job->x.shape);
    context->sharing.team->sum(context->sharing.team, job->sums, 2 * (int)job->width);
    return (double)shape_rows(whole_shape(context, job->x.shape));
}

static void take_statistics(const Call *call, const Job *job, const Workspace *work) {
    guess_centres(job);
    sweep(MOMENTS, job, work->threads);
    for (int channel = 0; work->context->sharing.statistics && channel < job->x.shape.channels; channel++) {
        moments_to_zero(job->coefficients[CENTRE][channel], (double)shape_rows(job->x.shape), &job->sums[channel],
                        &job->sums[job->width + channel]);
        job->coefficients[CENTRE][channel] = 0;
    }
    float *means = (float *)view_row(&call->outputs[1], 0), *inverses = (float *)view_row(&call->outputs[1], 1);
    float *running_means = call->parameters[NORM_MEAN], *running_variances = call->parameters[NORM_VARIANCE];
    double rows = pool_sums(job, work->context), momentum = call->attributes.momentum;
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
        Real shift = shifts ? floats_load(shifts + channel, count) : real_of(0);
        floats_store(job->coefficients[SHIFT] + channel, LANES,
                     folds_centre(job->x.type) ? shift - centre * scale : shift);
    }
}

static void normalize(const Call *call, const Workspace *work) {
    bool statistics = call->kind == OP_BATCHNORM && call->attributes.batch_statistics;
    Job job = job_of(call, work, 1);
    if (statistics)
        take_statistics(call, &job, work);
    set_coefficients(call, &job, statistics ? &call->outputs[1] : NULL);
    sweep(APPLY, &job, work->threads);
}

// The correction and the parameters' gradients come from the same two sums.
static void use_gradient_sums(const Call *call, const Job *job, const Context *context) {
    const float *inverses = (const float *)view_row(&call->inputs[1], 1);
    double share = 1 / pool_sums(job, context), own = pooled_gradient_share(context);
    for (int channel = 0; channel < job->x.shape.channels; channel++) {
        double folded = folds_centre(job->x.type) ? job->coefficients[CENTRE][channel] : 0,
               by_beta = job->sums[channel];
        double by_gamma = (job->sums[job->width + channel] - folded * by_beta) * inverses[channel];
        double scale = job->coefficients[SCALE][channel] * share;
        job->coefficients[TILT][channel] = (float)(scale * by_gamma * inverses[channel]);
        job->coefficients[OFFSET][channel] = (float)(scale * by_beta - folded * job->coefficients[TILT][channel]);
        if (call->gradients[NORM_GAMMA])
            call->gradients[NORM_GAMMA][channel] = (float)(own * by_gamma);
        if (call->gradients[NORM_BETA])
            call->gradients[NORM_BETA][channel] = (float)(own * by_beta);
    }
}

static void normalize_gradient(const Call *call, const Workspace *work) {
    bool statistics = call->kind == OP_BATCHNORM_GRADIENT && call->attributes.batch_statistics;
    Job job = job_of(call, work, statistics ? 2 : 1);
    set_coefficients(call, &job, statistics ? &call->inputs[1] : NULL);
    sweep(GRADIENT, &job, work->threads);
    if (!statistics)
        return;
    use_gradient_sums(call, &job, work->context);
    job.others[0] = job.output;
    job.other_count = 1;
    sweep(CORRECTION, &job, work->threads);
}

const Kernel KERNEL(normalize) = {normalize, scratch_size};
const Kernel KERNEL(normalize_gradient) = {normalize_gradient, scratch_size};
