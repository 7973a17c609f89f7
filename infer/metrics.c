#include "infer/metrics.h"

#include "base/memory.h"

#include <string.h>

enum { RECALL_STEPS = 100, CONFIDENCES = 1000, SMOOTHING_RADIUS = 50 };

typedef struct {
    Verdict *verdicts;
    size_t count;
    int label_count;
    int last_image, in_last_image;
} ClassTally;

struct Tally {
    Protocol protocol;
    ClassTally *classes;
    int class_count, image_count;
    bool limited;
};

const char *const protocol_names[] = {[PROTOCOL_COCO] = "coco", [PROTOCOL_YOLOV5] = "yolov5", [PROTOCOL_VOC] = "voc"};

Tally *tally_create(Protocol protocol, int class_count) {
    Tally *tally = NEW(Tally, 1);
    *tally = (Tally){protocol, NEW(ClassTally, class_count), class_count, 0, protocol == PROTOCOL_COCO};
    return tally;
}

void tally_free(Tally *tally) {
    for (int i = 0; i < tally->class_count; i++)
        free(tally->classes[i].verdicts);
    free(tally->classes);
    free(tally);
}

void tally_lift_limit(Tally *tally) {
    tally->limited = false;
}

void tally_add(Tally *tally, const Detection *detections, int count, const Label *labels, int label_count) {
    int image = tally->image_count++;
    for (int i = 0; i < label_count; i++)
        tally->classes[labels[i].class_index].label_count += label_is_required(&labels[i]) && !labels[i].aside;
    Verdict *verdicts = NEW(Verdict, count);
    match_detections(tally->protocol, detections, count, labels, label_count, verdicts);
    for (int i = 0; i < count; i++) {
        ClassTally *entry = &tally->classes[detections[i].class_index];
        entry->in_last_image = entry->last_image == image ? entry->in_last_image + 1 : 1;
        entry->last_image = image;
        if (!tally->limited || entry->in_last_image <= COCO_MOST_DETECTIONS)
            APPEND(entry->verdicts, entry->count, verdicts[i]);
    }
    free(verdicts);
}

// The bits of a float that is not negative sort as its value does.
static int falling_digit(float score, int place) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return (int)(~bits >> 8 * place & 255);
}

// A radix sort, because qsort need not keep equal scores in order, and there can be tens of millions.
static void sort_best_first(Verdict *verdicts, size_t count) {
    Verdict *spare = NEW(Verdict, count);
    for (int place = 0; place < 4; place++) {
        const Verdict *from = place % 2 ? spare : verdicts;
        Verdict *to = place % 2 ? verdicts : spare;
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[falling_digit(from[i].score, place) + 1]++;
        for (int digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[falling_digit(from[i].score, place)]++] = from[i];
    }
    free(spare);
}

// A precision-recall curve. Precision only peaks at hits, so they are all that it needs.
typedef struct {
    double *envelope; // for each hit, the best precision there or at any higher recall
    int hits, labels;
    double last_precision;
} Curve;

static Curve trace_curve(const ClassTally *entry, int bit) {
    Curve curve = {.envelope = NEW(double, entry->label_count), .labels = entry->label_count};
    double counted = 0;
    for (size_t i = 0; i < entry->count; i++) {
        counted += !(entry->verdicts[i].ignored & bit);
        if (entry->verdicts[i].hit & bit) {
            curve.envelope[curve.hits] = (curve.hits + 1) / counted;
            curve.hits++;
        }
    }
    curve.last_precision = curve.hits ? curve.hits / counted : 0;
    for (int i = curve.hits - 1; i > 0; i--)
        curve.envelope[i - 1] = GREATER(curve.envelope[i - 1], curve.envelope[i]);
    return curve;
}

static double recall_after(const Curve *curve, int hits) {
    return (double)hits / curve->labels;
}

// Rounded as in NumPy's linspace: 35 x 0.01 is just over 0.35.
static double recall_step(int step) {
    return step * (1.0 / RECALL_STEPS);
}

static double area_coco(const Curve *curve) {
    double sum = 0;
    for (int step = 0, hit = 0; step <= RECALL_STEPS; step++) {
        while (hit < curve->hits && recall_after(curve, hit + 1) < recall_step(step))
            hit++;
        sum += hit < curve->hits ? curve->envelope[hit] : 0;
    }
    return sum / (RECALL_STEPS + 1);
}

// Past the last hit, the curve falls in a straight line to zero at full recall.
static double area_yolov5(const Curve *curve) {
    double sum = 0;
    for (int step = 0, hit = 0; step < RECALL_STEPS; step++) {
        double recall = recall_step(step);
        while (hit < curve->hits && recall_after(curve, hit + 1) <= recall)
            hit++;
        double precision = hit < curve->hits ? curve->envelope[hit]
                                             : curve->last_precision * (1 - recall) / (1 - recall_after(curve, hit));
        sum += step ? precision : precision / 2;
    }
    return sum / RECALL_STEPS;
}

static double area_voc(const Curve *curve) {
    double sum = 0;
    for (int hit = 0; hit < curve->hits; hit++)
        sum += curve->envelope[hit];
    return sum / curve->labels;
}

static void score_areas(Protocol protocol, const ClassTally *entry, Scores *scores) {
    static double (*const areas[])(const Curve *) = {area_coco, area_yolov5, area_voc};
    for (int index = 0; index < IOU_THRESHOLDS; index++) {
        Curve curve = trace_curve(entry, 1 << index);
        double area = areas[protocol](&curve);
        if (index == 0)
            scores->map50 = area;
        scores->map50_95 += area / IOU_THRESHOLDS;
        free(curve.envelope);
    }
}

typedef struct {
    double confidence, precision, recall;
} Point;

static double confidence_at(int index) {
    return (double)index / (CONFIDENCES - 1);
}

// Precision and recall at IoU 0.5 for each of the CONFIDENCES, linear between one detection's score and the next.
static void sample_points(const ClassTally *entry, Point *points) {
    Point last = {0};
    double hits = 0, counted = 0;
    int index = CONFIDENCES - 1;
    for (const Verdict *verdict = entry->verdicts; verdict < entry->verdicts + entry->count; verdict++) {
        if (verdict->ignored & 1)
            continue;
        hits += verdict->hit & 1;
        counted++;
        Point next = {verdict->score, hits / counted, hits / entry->label_count};
        for (; index >= 0 && confidence_at(index) > next.confidence; index--) {
            points[index] = (Point){confidence_at(index), 1, 0}; // above the best score, nothing is found or wrong
            if (counted == 1)
                continue;
            double share = (last.confidence - confidence_at(index)) / (last.confidence - next.confidence);
            points[index].precision = last.precision + share * (next.precision - last.precision);
            points[index].recall = last.recall + share * (next.recall - last.recall);
        }
        last = next;
    }
    for (; index >= 0; index--)
        points[index] = (Point){confidence_at(index), last.precision, last.recall};
}

static double f1_of(Point point) {
    double sum = point.precision + point.recall;
    return sum > 0 ? 2 * point.precision * point.recall / sum : 0;
}

static int smoothed_peak(const double *values) {
    int peak = 0;
    double best = -1;
    for (int i = 0; i < CONFIDENCES; i++) {
        double sum = 0;
        for (int j = i - SMOOTHING_RADIUS; j <= i + SMOOTHING_RADIUS; j++)
            sum += values[LESSER(GREATER(j, 0), CONFIDENCES - 1)];
        if (sum > best) {
            best = sum;
            peak = i;
        }
    }
    return peak;
}

static int best_confidence(const Tally *tally) {
    double f1[CONFIDENCES] = {0};
    Point points[CONFIDENCES];
    for (int i = 0; i < tally->class_count; i++) {
        if (!tally->classes[i].label_count)
            continue;
        sample_points(&tally->classes[i], points);
        for (int j = 0; j < CONFIDENCES; j++)
            f1[j] += f1_of(points[j]);
    }
    return smoothed_peak(f1);
}

static Scores score_class(Protocol protocol, const ClassTally *entry, int confidence) {
    Point points[CONFIDENCES];
    sample_points(entry, points);
    Point point = points[confidence];
    Scores scores = {point.precision, point.recall, f1_of(point), .label_count = entry->label_count};
    score_areas(protocol, entry, &scores);
    return scores;
}

static Scores mean_scores(const Scores *classes, int count) {
    Scores sum = {0};
    int labelled = 0;
    for (const Scores *entry = classes; entry < classes + count; entry++) {
        sum.precision += entry->precision;
        sum.recall += entry->recall;
        sum.f1 += entry->f1;
        sum.map50 += entry->map50;
        sum.map50_95 += entry->map50_95;
        sum.label_count += entry->label_count;
        labelled += entry->label_count > 0;
    }
    double share = 1.0 / GREATER(labelled, 1);
    return (Scores){sum.precision * share, sum.recall * share,   sum.f1 * share,
                    sum.map50 * share,     sum.map50_95 * share, sum.label_count};
}

Evaluation tally_evaluate(Tally *tally) {
    for (int i = 0; i < tally->class_count; i++)
        sort_best_first(tally->classes[i].verdicts, tally->classes[i].count);
    int confidence = best_confidence(tally);
    Scores *classes = NEW(Scores, tally->class_count);
    for (int i = 0; i < tally->class_count; i++)
        if (tally->classes[i].label_count)
            classes[i] = score_class(tally->protocol, &tally->classes[i], confidence);
    return (Evaluation){.all = mean_scores(classes, tally->class_count),
                        .classes = classes,
                        .image_count = tally->image_count,
                        .protocol = tally->protocol,
                        .confidence = confidence_at(confidence)};
}

Curves tally_curves(Tally *tally, int class_index) {
    ClassTally *entry = &tally->classes[class_index];
    Curves curves = {0};
    if (!entry->label_count)
        return curves;
    sort_best_first(entry->verdicts, entry->count);
    Curve curve = trace_curve(entry, 1);
    Point points[CONFIDENCES];
    sample_points(entry, points);
    for (int i = 0, hit = 0; i < CURVE_POINTS; i++) {
        while (hit < curve.hits && recall_after(&curve, hit + 1) < (double)i / (CURVE_POINTS - 1))
            hit++;
        curves.precision[i] = hit < curve.hits ? (float)curve.envelope[hit] : 0;
        curves.f1[i] = (float)f1_of(points[i * (CONFIDENCES - 1) / (CURVE_POINTS - 1)]);
    }
    free(curve.envelope);
    return curves;
}

void evaluation_free(Evaluation *evaluation) {
    for (int i = 0; i < evaluation->part_count; i++)
        evaluation_free(&evaluation->parts[i]);
    free(evaluation->parts);
    free(evaluation->classes);
    *evaluation = (Evaluation){0};
}
