// One kernel sums the trust in the teacher's slots; a second has a thread for each value of the gradient.
#include "nn/backend/cuda/kernels/common.cuh"
#include "nn/math/distill.h"

struct Lesson {
    Heads heads;
    LossSettings loss;
    DistillSettings distill;
    int level;
    Shape shape;
    size_t rows;
    int whole_batch;
    size_t whole_rows;
    Rows<float> logits, taught;
    double *trust;
    const Totals *totals;
};

static __global__ void sum_trust(const __grid_constant__ Lesson lesson) {
    int anchors = lesson.heads.anchor_count;
    size_t slot = item_index(), row = slot / anchors;
    int channel = (int)(slot % anchors) * head_fields(&lesson.heads) + FIELD_OBJECT;
    add_to_total(row < lesson.rows ? distill_trust(*lesson.taught.at(row, channel)) : 0, lesson.trust);
}

template <typename T>
static __global__ void add_lesson(const __grid_constant__ Lesson lesson, Rows<T> given, Rows<T> gradient) {
    size_t row = item_index() / lesson.shape.channels;
    if (row >= lesson.rows)
        return;
    int channel = (int)(item_index() % lesson.shape.channels), fields = head_fields(&lesson.heads);
    int anchor = channel / fields, first = anchor * fields;
    float value = (float)*given.at(row, channel);
    if (anchor < lesson.heads.anchor_count) {
        DistillWeights weights =
            distill_weights(&lesson.heads, &lesson.loss, &lesson.distill, lesson.level, lesson.whole_rows,
                            (float)*lesson.trust, (float)lesson.whole_batch * lesson.totals->loss_scale);
        value += distill_gradient(&lesson.heads, &weights, lesson.level, anchor, channel - first,
                                  lesson.logits.at(row, first), lesson.taught.at(row, first));
    }
    *gradient.at(row, channel) = (T)value;
}

static void launch_distill(const Launch *launch, const Call *call) {
    const Context *context = launch->context;
    Shape shape = call->outputs[0].shape, whole = whole_shape(context, shape);
    Lesson lesson = {context->heads,
                     context->loss,
                     context->distill,
                     call->attributes.level,
                     shape,
                     shape_rows(shape),
                     whole.batch,
                     shape_rows(whole),
                     rows_of<float>(call->inputs[DISTILL_HEAD]),
                     rows_of<float>(call->inputs[DISTILL_TEACHER]),
                     (double *)launch->zeroed,
                     context->totals};
    start(launch, sum_trust, blocks_for(lesson.rows * lesson.heads.anchor_count), THREADS, lesson);
    if (context->sharing.team)
        launch_sum(launch, lesson.trust, 1, SUM_DOUBLES);
    with_type(call->outputs[0].type, [&](auto value) {
        using T = decltype(value);
        start(launch, add_lesson<T>, blocks_for(shape_count(shape)), THREADS, lesson,
              rows_of<T>(call->inputs[DISTILL_GRADIENT]), rows_of<T>(call->outputs[0]));
    });
}

static Needs distill_needs(const Context *, const Call *) {
    return {sizeof(double), 0};
}

const Kernel kernel_distill = {launch_distill, distill_needs};
