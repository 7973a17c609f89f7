// OP_DISTILL. Each row of an image is added up in f32, then written in the output's type.
#include "nn/math/distill.h"
#include "nn/backend/cpu/cpu.h"

#include <omp.h>

static size_t sums_size(const Workspace *work) {
    return whole_lines(work->threads * sizeof(double));
}

static size_t line_size(const Call *call) {
    Shape shape = call->outputs[0].shape;
    return whole_lines(sizeof(float) * shape.width * shape.channels);
}

static size_t scratch_size(const Call *call, const Workspace *work) {
    return sums_size(work) + work->threads * line_size(call);
}

static float sum_trust(const View *teacher, const Workspace *work) {
    const Heads *heads = &work->context->heads;
    double *sums = (double *)work->scratch, total = 0;
#pragma omp parallel for
    for (int part = 0; part < work->threads; part++) {
        Range rows = range_part(shape_rows(teacher->shape), part, work->threads);
        double sum = 0;
        for (size_t row = rows.first; row < rows.end; row++)
            for (int anchor = 0; anchor < heads->anchor_count; anchor++)
                sum +=
                    distill_trust(((const float *)view_row(teacher, row))[anchor * head_fields(heads) + FIELD_OBJECT]);
        sums[part] = sum;
    }
    for (int part = 0; part < work->threads; part++)
        total += sums[part];
    Team *team = work->context->sharing.team;
    if (team)
        team->sum(team, &total, 1);
    return (float)total;
}

static void add_row(const Call *call, const Heads *heads, const DistillWeights *weights, size_t row, float *gradient) {
    const float *logits = (const float *)view_row(&call->inputs[DISTILL_HEAD], row);
    const float *taught = (const float *)view_row(&call->inputs[DISTILL_TEACHER], row);
    int fields = head_fields(heads);
    for (int anchor = 0; anchor < heads->anchor_count; anchor++, logits += fields, taught += fields)
        for (int field = 0; field < fields; field++)
            *gradient++ += distill_gradient(heads, weights, call->attributes.level, anchor, field, logits, taught);
}

static void run(const Call *call, const Workspace *work) {
    const Context *context = work->context;
    Shape shape = call->outputs[0].shape, whole = whole_shape(context, shape);
    DistillWeights weights = distill_weights(&context->heads, &context->loss, &context->distill, call->attributes.level,
                                             shape_rows(whole), sum_trust(&call->inputs[DISTILL_TEACHER], work),
                                             (float)whole.batch * context->totals->loss_scale);
#pragma omp parallel for
    for (size_t first = 0; first < shape_rows(shape); first += shape.width) {
        Range rows = {first, first + shape.width};
        View output = view_rows(&call->outputs[0], rows);
        float *line = (float *)(work->scratch + sums_size(work) + omp_get_thread_num() * line_size(call));
        work->kernels->convert(view_dense(line, output.shape, TYPE_F32),
                               view_rows(&call->inputs[DISTILL_GRADIENT], rows));
        for (size_t row = first; row < rows.end; row++)
            add_row(call, &context->heads, &weights, row, line + (row - first) * shape.channels);
        work->kernels->convert(output, view_dense(line, output.shape, TYPE_F32));
    }
}

const Kernel cpu_distill = {run, scratch_size};
