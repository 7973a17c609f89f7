// OP_LOSS. One task is one image at one level: it sums its gradient in f32, then writes it in the output's type.
#include "nn/math/loss.h"
#include "nn/backend/cpu/cpu.h"

#include <omp.h>
#include <string.h>

typedef struct {
    const Context *context;
    const View *head;
    int level;
    float weights[LOSS_TERMS];
    float scale; // from the loss to what is differentiated
} Level;

typedef struct {
    const Level *level;
    const float *logits; // the image's
    float *gradient;     // [cells][channels]
    float *objectness;   // the targets, [cells][anchors]
    double *sums;        // [LOSS_TERMS], not yet weighted
} Task;

static size_t image_cells(const View *head) {
    return (size_t)head->shape.height * head->shape.width;
}

static size_t sums_size(const Call *call) {
    return whole_lines(sizeof(double[LOSS_TERMS]) * call->output_count * call->inputs[0].shape.batch);
}

static size_t thread_size(const Call *call) {
    size_t most = 0;
    for (int level = 0; level < call->output_count; level++) {
        const View *output = &call->outputs[level];
        most = GREATER(most, image_cells(output) * (output->shape.channels + MOST_ANCHORS));
    }
    return whole_lines(most * sizeof(float));
}

static size_t scratch_size(const Call *call, const Workspace *work) {
    return sums_size(call) + work->threads * thread_size(call);
}

static bool match_candidate(const Level *level, const Target *target, int anchor, int neighbour, Match *match) {
    Shape shape = level->head->shape;
    return loss_match(&level->context->heads, &level->context->loss, level->level, shape.width, shape.height,
                      target->box, anchor, neighbour, match);
}

static int count_matches(const Level *level, const TargetList *list) {
    const Target *targets = (const Target *)(list + 1);
    int matches = 0;
    Match match;
    for (int target = 0; target < list->count; target++)
        for (int anchor = 0; anchor < level->context->heads.anchor_count; anchor++)
            for (int neighbour = 0; neighbour < NEIGHBOURS; neighbour++)
                matches += match_candidate(level, &targets[target], anchor, neighbour, &match);
    return matches;
}

static void weigh_levels(const Call *call, const Context *context, Level *levels) {
    double matches[MOST_LEVELS];
#pragma omp parallel for
    for (int index = 0; index < call->output_count; index++) {
        levels[index] = (Level){.context = context, .head = &call->inputs[index], .level = index};
        matches[index] = count_matches(&levels[index], call->inputs[call->output_count].data);
    }
    if (context->sharing.team)
        context->sharing.team->sum(context->sharing.team, matches, call->output_count);
    for (int index = 0; index < call->output_count; index++) {
        Shape whole = whole_shape(context, call->inputs[index].shape);
        levels[index].scale = (float)whole.batch * context->totals->loss_scale;
        for (int term = 0; term < LOSS_TERMS; term++)
            levels[index].weights[term] =
                loss_weight(&context->heads, &context->loss, index, term, (int)matches[index], shape_rows(whole));
    }
}

static void add_match(const Task *task, int channels, const Match *match, int anchor, int class_index) {
    const Level *level = task->level;
    const Heads *heads = &level->context->heads;
    size_t cell = (size_t)match->row * level->head->shape.width + match->column;
    size_t first = (size_t)anchor * head_fields(heads);
    const float *logits = task->logits + cell * level->head->stride + first;
    float *gradient = task->gradient + cell * channels + first, slopes[4];
    float ciou = loss_ciou(logits, match, slopes);
    task->sums[TERM_BOX] += 1 - ciou;
    task->objectness[cell * heads->anchor_count + anchor] = loss_object_target(ciou);
    for (int field = 0; field < 4; field++)
        gradient[field] -= slopes[field] * level->weights[TERM_BOX] * level->scale;
    for (int i = 0; heads->class_count > 1 && i < heads->class_count; i++) {
        float slope;
        task->sums[TERM_CLASS] += loss_cross_entropy(logits[BOX_FIELDS + i], i == class_index ? 1.0f : 0.0f, &slope);
        gradient[BOX_FIELDS + i] += slope * level->weights[TERM_CLASS] * level->scale;
    }
}

static void add_objectness(const Task *task, int channels) {
    const Level *level = task->level;
    int anchors = level->context->heads.anchor_count, fields = head_fields(&level->context->heads);
    float weight = level->weights[TERM_OBJECT] * level->scale;
    double sum = 0;
    for (size_t cell = 0; cell < image_cells(level->head); cell++)
        for (int anchor = 0, field = FIELD_OBJECT; anchor < anchors; anchor++, field += fields) {
            float slope, logit = task->logits[cell * level->head->stride + field];
            sum += loss_cross_entropy(logit, task->objectness[cell * anchors + anchor], &slope);
            task->gradient[cell * channels + field] = slope * weight;
        }
    task->sums[TERM_OBJECT] = sum;
}

// The index of the first target of this image or a later one.
static int first_target(const Target *targets, int count, int image) {
    int low = 0;
    while (low < count) {
        int middle = low + (count - low) / 2;
        if (targets[middle].image < image)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static void run_task(const Call *call, const Workspace *work, const Level *level, int image, double *sums) {
    const TargetList *list = call->inputs[call->output_count].data;
    const Target *targets = (const Target *)(list + 1);
    size_t cells = image_cells(level->head);
    View output = view_rows(&call->outputs[level->level], (Range){image * cells, (image + 1) * cells});
    int channels = output.shape.channels, anchors = work->context->heads.anchor_count;
    float *gradient = (float *)(work->scratch + sums_size(call) + omp_get_thread_num() * thread_size(call));
    Task task = {level, (const float *)view_row(level->head, image * cells), gradient, gradient + cells * channels,
                 sums};
    memset(gradient, 0, cells * (channels + anchors) * sizeof(float));
    memset(sums, 0, sizeof(double[LOSS_TERMS]));
    int first = first_target(targets, list->count, image), end = first_target(targets, list->count, image + 1);
    Match match;
    for (int neighbour = 0; neighbour < NEIGHBOURS; neighbour++)
        for (int anchor = 0; anchor < anchors; anchor++)
            for (int target = first; target < end; target++)
                if (match_candidate(level, &targets[target], anchor, neighbour, &match))
                    add_match(&task, channels, &match, anchor, targets[target].class_index);
    add_objectness(&task, channels);
    work->kernels->convert(output, view_dense(gradient, output.shape, TYPE_F32));
}

static void run(const Call *call, const Workspace *work) {
    int level_count = call->output_count, batch = call->inputs[0].shape.batch;
    double(*sums)[LOSS_TERMS] = (void *)work->scratch;
    Level levels[MOST_LEVELS] = {0};
    weigh_levels(call, work->context, levels);
#pragma omp parallel for schedule(dynamic)
    for (int task = 0; task < level_count * batch; task++)
        run_task(call, work, &levels[task / batch], task % batch, sums[task]);
    Totals *totals = work->context->totals;
    for (int task = 0; task < level_count * batch; task++)
        for (int term = 0; term < LOSS_TERMS; term++)
            totals->losses[term] += sums[task][term] * levels[task / batch].weights[term];
    totals->batches++;
}

const Kernel cpu_loss = {run, scratch_size};
