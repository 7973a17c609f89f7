// Operands for the loss, distillation and detection.
#include "base/memory.h"
#include "jobs/selftest/cases.h"
#include "nn/backend/reference/reference.h"

// An input whose sides are multiples of 64 gets a fourth level, and two anchors for each.
static void describe_heads(Trial *trial, const Case *entry) {
    bool deep = entry->shape.height % 64 == 0 && entry->shape.width % 64 == 0;
    Heads *heads = &trial->context.heads;
    *heads = (Heads){.level_count = deep ? 4 : 3,
                     .anchor_count = deep ? 2 : 3,
                     .class_count = entry->shape.channels,
                     .strides = {8, 16, 32, 64},
                     .anchors = {6, 8, 10, 20, 21, 14, 18, 36, 37, 27, 35, 70, 68, 54, 80, 100, 150, 120}};
    // As in YOLOv3, in YOLOv4, and with new_coords.
    for (int level = 0; entry->options & DARKNET_BOXES && level < heads->level_count; level++) {
        heads->centre_spans[level] = 1 + 0.3f * (float)level;
        heads->exponential_sizes[level] = level < 2;
    }
}

static View add_head(Trial *trial, const Case *entry, int level, double spread) {
    const Heads *heads = &trial->context.heads;
    int channels = heads->anchor_count * (BOX_FIELDS + heads->class_count) + (entry->options & PADDED ? 9 : 0);
    int stride = heads->strides[level];
    Shape shape = {entry->shape.batch, entry->shape.height / stride, entry->shape.width / stride, channels};
    return trial_input(trial, trial_widen(trial, shape), trial->precision == TYPE_F64 ? TYPE_F64 : TYPE_F32, spread);
}

static void add_heads(Trial *trial, const Case *entry, double spread) {
    describe_heads(trial, entry);
    for (int level = 0; level < trial->context.heads.level_count; level++)
        add_head(trial, entry, level, spread);
}

typedef double Draw(Random *random, const Case *entry, bool objectness);

// Gives each objectness and class logit a value from `draw`.
static void set_head_scores(Trial *trial, const Case *entry, View head, Draw *draw) {
    const Heads *heads = &trial->context.heads;
    int fields = BOX_FIELDS + heads->class_count;
    for (size_t row = 0; row < shape_rows(head.shape); row++)
        for (int channel = 0; channel < heads->anchor_count * fields; channel++)
            if (channel % fields >= BOX_FIELDS - 1)
                view_set(head, row, channel, draw(&trial->random, entry, channel % fields == BOX_FIELDS - 1));
}

static void set_scores(Trial *trial, const Case *entry, Draw *draw) {
    for (int level = 0; level < trial->context.heads.level_count; level++)
        set_head_scores(trial, entry, trial->call.inputs[level], draw);
}

static double loss_score(Random *random, const Case *entry, bool objectness) {
    double logit = random_uniform(random, objectness ? -7 : -4, 3);
    return entry->options & SATURATED ? 40 * logit : logit;
}

// Centres and sizes are whole pixels: f32 then matches them to the same cells as f64 does, and some lie exactly on a
// cell's edge or middle, or at the limit of an anchor's ratio. A crowd shares a few cells.
static void place_on_axis(Random *random, int side, bool crowded, float *low, float *high) {
    int centre = crowded ? side / 2 + random_below(random, 9) : 1 + random_below(random, side - 1);
    float size = floorf((float)exp(random_uniform(random, crowded ? 2.3 : 0, log(side))));
    *low = (float)centre - size / 2;
    *high = (float)centre + size / 2;
}

// The second image of three or more has none. There is room for more targets than are given.
static void add_targets(Trial *trial, const Case *entry) {
    TargetList *list = trial_input_bytes(trial, sizeof *list + (entry->count + 5) * sizeof(Target));
    Target *targets = (Target *)(list + 1);
    list->count = entry->count;
    for (int i = 0; i < entry->count; i++) {
        Box *box = &targets[i].box;
        int image = i * entry->shape.batch / entry->count;
        targets[i].image = entry->shape.batch > 2 && image == 1 ? 0 : image;
        targets[i].class_index = random_below(&trial->random, entry->shape.channels);
        place_on_axis(&trial->random, entry->shape.width, entry->options & CROWDED, &box->left, &box->right);
        place_on_axis(&trial->random, entry->shape.height, entry->options & CROWDED, &box->top, &box->bottom);
    }
}

static void set_loss(Trial *trial, const Case *entry) {
    Context *context = &trial->context;
    context->loss = (LossSettings){0.05f, 0.7f, 0.3f, {4, 1, 0.4f, 0.1f}, 4, {0}};
    context->totals = trial_memory(trial, sizeof(Totals));
    *context->totals =
        (Totals){{0.02, 0.03, 0.01}, .batches = 2, .loss_scale = entry->options & LOSS_SCALED ? 1024 : 1};
}

static void add_head_gradient(Trial *trial, Shape shape) {
    trial_output(trial, shape, trial->precision)->tolerance = fmax(tolerance_of(trial->precision), 1e-4);
}

void prepare_loss(Trial *trial, const Case *entry) {
    Context *context = &trial->context;
    add_heads(trial, entry, 2);
    set_scores(trial, entry, loss_score);
    add_targets(trial, entry);
    set_loss(trial, entry);
    context->loss.whole_matches[1] = 37; // one level has its divisor given, as in validation
    static const char *const terms[] = {"the box loss", "the object loss", "the class loss"};
    for (int i = 0; i < COUNT_OF(terms); i++)
        trial_check(trial, terms[i], view_of_array(&context->totals->losses[i], 1, TYPE_F64));
    for (int level = 0; level < context->heads.level_count; level++)
        add_head_gradient(trial, trial->call.inputs[level].shape);
}

static double teacher_score(Random *random, const Case *entry, bool objectness) {
    return entry->options & SPARSE && objectness ? random_uniform(random, -7, -3.5)
                                                 : loss_score(random, entry, objectness);
}

// The label loss's gradient is small, so that it hides no fault in what is added to it.
void prepare_distill(Trial *trial, const Case *entry) {
    describe_heads(trial, entry);
    set_loss(trial, entry);
    trial->context.distill = (DistillSettings){5, 0.6f, 1.5f};
    View head = add_head(trial, entry, entry->attributes.level, 2);
    trial_input(trial, head.shape, trial->precision, 1e-3 * trial->context.totals->loss_scale);
    set_head_scores(trial, entry, head, loss_score);
    set_head_scores(trial, entry, add_head(trial, entry, entry->attributes.level, 2), teacher_score);
    add_head_gradient(trial, head.shape);
}

// Few distinct logits, so that two scores are either equal or further apart than rounding can move them.
static double detect_score(Random *random, const Case *entry, bool objectness) {
    int steps = entry->options & WITH_TIES ? 2 : 12;
    if (objectness)
        return 2.2 - 0.9 * random_below(random, steps);
    return 1.55 - 0.7 * random_below(random, steps);
}

void prepare_detect(Trial *trial, const Case *entry) {
    add_heads(trial, entry, entry->options & CROWDED ? 0.5 : 2);
    set_scores(trial, entry, detect_score);
    trial->context.detect = entry->detect;
    int count = entry->shape.batch * entry->detect.most_detections, stride = sizeof(Detection) / sizeof(float);
    Detection *detections = trial_output_bytes(trial, count * sizeof *detections);
    trial_output_bytes(trial, entry->shape.batch * sizeof(int));
    trial_check(trial, "the list of scores", (View){&detections->score, {1, 1, count, 1}, stride, TYPE_F32});
    trial_check(trial, "the list of boxes", (View){&detections->box, {1, 1, count, 4}, stride, TYPE_F32})->scale = 100;
}
