// The YOLOv5 loss, and distillation. The box term is differentiated by dual numbers, not by hand.
#include "base/memory.h"
#include "nn/backend/reference/reference.h"

static const double EPSILON = 1e-7;

enum { BOX_LOGITS = 4, OBJECTNESS = 4 };
enum { TERM_BOX, TERM_OBJECT, TERM_CLASS };

// A value, and its slope along each of a box's logits.
typedef struct {
    double value, slopes[BOX_LOGITS];
} Dual;

static Dual constant(double value) {
    return (Dual){value, {0}};
}

// The chain rule, for a function of a and b with these partial derivatives.
static Dual chain(double value, Dual a, double by_a, Dual b, double by_b) {
    Dual result = constant(value);
    for (int i = 0; i < BOX_LOGITS; i++)
        result.slopes[i] = by_a * a.slopes[i] + by_b * b.slopes[i];
    return result;
}

static Dual plus(Dual a, Dual b) {
    return chain(a.value + b.value, a, 1, b, 1);
}

static Dual minus(Dual a, Dual b) {
    return chain(a.value - b.value, a, 1, b, -1);
}

static Dual times(Dual a, Dual b) {
    return chain(a.value * b.value, a, b.value, b, a.value);
}

static Dual over(Dual a, Dual b) {
    return chain(a.value / b.value, a, 1 / b.value, b, -a.value / (b.value * b.value));
}

static Dual squared(Dual a) {
    return times(a, a);
}

// The arctangent of a / b.
static Dual angle_of(Dual a, Dual b) {
    double length = hypot(a.value, b.value);
    return chain(atan2(a.value, b.value), a, b.value / length / length, b, -a.value / length / length);
}

static Dual lesser(Dual a, Dual b) {
    return a.value < b.value ? a : b;
}

static Dual greater(Dual a, Dual b) {
    return a.value > b.value ? a : b;
}

// Pairs are (horizontal, vertical), in cells of the level.
typedef struct {
    size_t row;
    int first_channel, class_index;
    double centre[2], size[2], anchor[2]; // the centre is from the corner of the matched cell
    double span;                          // the level's, as is the next
    bool exponential;
} Match;

typedef struct {
    Dual distance_iou, aspect; // CIoU is distance_iou - alpha * aspect
    double alpha;
} Fit;

static Match start_match(const Heads *heads, int level, int anchor) {
    Match match = {.first_channel = anchor * (BOX_FIELDS + heads->class_count),
                   .span = head_centre_span(heads, level),
                   .exponential = heads->exponential_sizes[level]};
    for (int axis = 0; axis < 2; axis++)
        match.anchor[axis] =
            heads->anchors[(level * heads->anchor_count + anchor) * 2 + axis] / (double)heads->strides[level];
    return match;
}

static Dual logit_of(View head, const Match *match, int field) {
    Dual logit = constant(view_get(head, match->row, match->first_channel + field));
    logit.slopes[field] = 1;
    return logit;
}

static Dual sigmoid(Dual a) {
    return chain(logistic(a.value), a, logistic(a.value) * logistic(-a.value), a, 0);
}

static Dual predicted_centre(View head, const Match *match, int axis) {
    Dual from_middle = minus(sigmoid(logit_of(head, match, axis)), constant(0.5));
    return plus(times(from_middle, constant(match->span)), constant(0.5));
}

static Dual predicted_size(View head, const Match *match, int axis) {
    Dual logit = logit_of(head, match, 2 + axis), capped = lesser(logit, constant(REFERENCE_SIZE_CAP));
    Dual factor = match->exponential ? chain(exp(capped.value), capped, exp(capped.value), capped, 0)
                                     : squared(times(constant(2), sigmoid(logit)));
    return times(factor, constant(match->anchor[axis]));
}

static Fit fit_of(View head, const Match *match) {
    Dual size[2], overlap = constant(1), diagonal = constant(EPSILON), distance = constant(0);
    for (int axis = 0; axis < 2; axis++) {
        Dual centre = predicted_centre(head, match, axis);
        size[axis] = predicted_size(head, match, axis);
        Dual half = times(size[axis], constant(0.5)), low = minus(centre, half), high = plus(centre, half);
        Dual label_low = constant(match->centre[axis] - match->size[axis] / 2);
        Dual label_high = constant(match->centre[axis] + match->size[axis] / 2);
        overlap = times(overlap, greater(minus(lesser(high, label_high), greater(low, label_low)), constant(0)));
        diagonal = plus(diagonal, squared(minus(greater(high, label_high), lesser(low, label_low))));
        distance = plus(distance, squared(minus(centre, constant(match->centre[axis]))));
    }
    Dual areas = plus(times(size[0], size[1]), constant(match->size[0] * match->size[1] + EPSILON));
    Dual iou = over(overlap, minus(areas, overlap));
    Dual angle = minus(angle_of(size[0], size[1]), constant(atan(match->size[0] / match->size[1])));
    Dual aspect = times(squared(angle), constant(4 / (M_PI * M_PI)));
    return (Fit){minus(iou, over(distance, diagonal)), aspect, aspect.value / (aspect.value - iou.value + 1 + EPSILON)};
}

static Dual ciou(Fit fit, double alpha) {
    return minus(fit.distance_iou, times(constant(alpha), fit.aspect));
}

// Whether `target` takes this anchor in the cell towards `step`, whose parts are -1, 0 or 1.
static bool find_match(const Context *context, int level, Shape grid, Target target, int anchor, const int *step,
                       Match *match) {
    const Heads *heads = &context->heads;
    double stride = heads->strides[level];
    double low[] = {target.box.left, target.box.top}, high[] = {target.box.right, target.box.bottom};
    int sides[] = {grid.width, grid.height}, cell[2];
    *match = start_match(heads, level, anchor);
    for (int axis = 0; axis < 2; axis++) {
        double centre = (low[axis] + high[axis]) / 2 / stride;
        match->size[axis] = (high[axis] - low[axis]) / stride;
        double limit = context->loss.anchor_ratio, from_edge = step[axis] < 0 ? centre : sides[axis] - centre;
        if (!(match->size[axis] < limit * match->anchor[axis] && match->anchor[axis] < limit * match->size[axis]))
            return false;
        if (step[axis] && !(fmod(from_edge, 1) < fmin(match->span - 1, 1) / 2 && from_edge > 1))
            return false;
        cell[axis] = (int)fmin(fmax(floor(centre + 0.5 * step[axis]), 0), sides[axis] - 1);
        match->centre[axis] = centre - cell[axis];
    }
    match->row = row_at(grid, target.image, cell[1], cell[0]);
    match->class_index = target.class_index;
    return true;
}

// In the order in which they overwrite each other's objectness targets.
static Match *find_matches(const Context *context, int level, Shape grid, const TargetList *list, int *count) {
    static const int steps[][2] = {{0, 0}, {-1, 0}, {0, -1}, {1, 0}, {0, 1}};
    const Target *targets = (const Target *)(list + 1);
    Match *matches = NULL, match;
    for (int step = 0; step < COUNT_OF(steps); step++)
        for (int anchor = 0; anchor < context->heads.anchor_count; anchor++)
            for (int i = 0; i < list->count; i++)
                if (find_match(context, level, grid, targets[i], anchor, steps[step], &match))
                    APPEND(matches, *count, match);
    return matches;
}

typedef struct {
    const Context *context;
    View head, held;
    double *gradient, *object_targets; // both dense, in the head's shape
} Level;

static void add_cross_entropy(Level *level, int term, double weight, size_t row, int channel, double target) {
    double logit = view_get(level->head, row, channel), softplus = fmax(logit, 0) + log1p(exp(-fabs(logit)));
    level->context->totals->losses[term] += weight * (softplus - target * logit);
    level->gradient[row * level->head.shape.channels + channel] += weight * (logistic(logit) - target);
}

// Returns the CIoU that carries no gradient.
static double add_box(Level *level, const Match *match, double weight) {
    size_t first = match->row * level->head.shape.channels + match->first_channel;
    Fit held = fit_of(level->held, match);
    Dual score = ciou(fit_of(level->head, match), held.alpha);
    level->context->totals->losses[TERM_BOX] += weight * (1 - score.value);
    for (int i = 0; i < BOX_LOGITS; i++)
        level->gradient[first + i] -= weight * score.slopes[i];
    return ciou(held, held.alpha).value;
}

static void add_match(Level *level, const Match *match, int match_count) {
    const Context *context = level->context;
    level->object_targets[match->row * level->head.shape.channels + match->first_channel + OBJECTNESS] =
        fmax(add_box(level, match, (double)context->loss.box_gain / match_count), 0);

    int classes = context->heads.class_count;
    for (int i = 0; classes > 1 && i < classes; i++)
        add_cross_entropy(level, TERM_CLASS, (double)context->loss.class_gain / match_count / classes, match->row,
                          match->first_channel + BOX_FIELDS + i, i == match->class_index);
}

static void add_objectness(Level *level, double gain) {
    const Heads *heads = &level->context->heads;
    Shape shape = level->head.shape;
    for (size_t row = 0; row < shape_rows(shape); row++)
        for (int anchor = 0; anchor < heads->anchor_count; anchor++) {
            int channel = anchor * (BOX_FIELDS + heads->class_count) + OBJECTNESS;
            add_cross_entropy(level, TERM_OBJECT, gain / (double)shape_rows(shape) / heads->anchor_count, row, channel,
                              level->object_targets[row * shape.channels + channel]);
        }
}

void reference_loss_holding(const Context *context, const Call *call, const View *held) {
    const TargetList *targets = call->inputs[context->heads.level_count].data;
    for (int index = 0; index < context->heads.level_count; index++) {
        Shape shape = call->inputs[index].shape;
        size_t size = shape_count(shape);
        Level level = {context, call->inputs[index], held[index], NEW(double, size), NEW(double, size)};
        int count = 0;
        Match *matches = find_matches(context, index, shape, targets, &count);
        int whole = context->loss.whole_matches[index];
        for (int i = 0; i < count; i++)
            add_match(&level, &matches[i], whole ? whole : count);
        add_objectness(&level, (double)context->loss.object_gain * context->loss.balance[index]);
        for (size_t i = 0; i < size; i++)
            level.gradient[i] *= shape.batch * (double)context->totals->loss_scale;
        view_write(call->outputs[index], level.gradient);
        free(matches);
        free(level.gradient);
        free(level.object_targets);
    }
    context->totals->batches++;
}

void reference_loss(const Context *context, const Call *call) {
    reference_loss_holding(context, call, call->inputs);
}

static double trust_in(View teacher, size_t row, int first_channel) {
    return fmax(logistic(view_get(teacher, row, first_channel + OBJECTNESS)) - 0.01, 0);
}

// The teacher's box in this slot, as if it were a label.
static Match taught_match(const Heads *heads, int level, View teacher, size_t row, int anchor) {
    Match match = start_match(heads, level, anchor);
    match.row = row;
    for (int axis = 0; axis < 2; axis++) {
        match.centre[axis] = predicted_centre(teacher, &match, axis).value;
        match.size[axis] = predicted_size(teacher, &match, axis).value;
    }
    return match;
}

static void add_lesson(Level *level, const Call *call, const Match *match, double share) {
    const Context *context = level->context;
    View teacher = call->inputs[DISTILL_TEACHER];
    int classes = context->heads.class_count, object = match->first_channel + OBJECTNESS;
    double slots = (double)shape_rows(teacher.shape) * context->heads.anchor_count;
    double object_gain = (double)context->loss.object_gain * context->loss.balance[call->attributes.level];
    add_cross_entropy(level, TERM_OBJECT, context->distill.object * object_gain / slots, match->row, object,
                      logistic(view_get(teacher, match->row, object)));
    add_box(level, match, share * context->distill.box * context->loss.box_gain);
    for (int channel = object + 1; classes > 1 && channel <= object + classes; channel++)
        add_cross_entropy(level, TERM_CLASS, share * context->distill.classes * context->loss.class_gain / classes,
                          match->row, channel, logistic(view_get(teacher, match->row, channel)));
}

double reference_distill_holding(const Context *context, const Call *call, View held) {
    const Heads *heads = &context->heads;
    View head = call->inputs[DISTILL_HEAD], teacher = call->inputs[DISTILL_TEACHER];
    Totals totals = {0};
    Context own = *context;
    own.totals = &totals;
    Level level = {&own, head, held, NEW(double, shape_count(head.shape)), NULL};
    double trust = 0, scale = head.shape.batch * (double)context->totals->loss_scale;
    for (size_t row = 0; row < shape_rows(head.shape); row++)
        for (int anchor = 0; anchor < heads->anchor_count; anchor++)
            trust += trust_in(teacher, row, anchor * (BOX_FIELDS + heads->class_count));
    for (size_t row = 0; row < shape_rows(head.shape); row++)
        for (int anchor = 0; anchor < heads->anchor_count; anchor++) {
            Match match = taught_match(heads, call->attributes.level, teacher, row, anchor);
            add_lesson(&level, call, &match, trust_in(teacher, row, match.first_channel) / fmax(trust, 1));
        }
    double *sum = view_read(call->inputs[DISTILL_GRADIENT]);
    for (size_t i = 0; i < shape_count(head.shape); i++)
        sum[i] += scale * level.gradient[i];
    view_write(call->outputs[0], sum);
    free(sum);
    free(level.gradient);
    return scale * (totals.losses[TERM_BOX] + totals.losses[TERM_OBJECT] + totals.losses[TERM_CLASS]);
}

void reference_distill(const Context *context, const Call *call) {
    reference_distill_holding(context, call, call->inputs[DISTILL_HEAD]);
}
