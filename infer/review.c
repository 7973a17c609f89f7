#include "infer/review.h"

#include "base/memory.h"

#include <math.h>

static const double LEAST_OVERLAP = 0.5;

typedef struct {
    const Sample *sample;
    Detections found;
    int sure;     // how many of them count
    int *finder;  // for each label, its detection or NONE
    int *finding; // for each detection, its label or NONE
} Pairs;

static bool is_excused(const Sample *sample, const Detection *detection) {
    for (const Label *label = sample->labels; label < sample->labels + sample->label_count; label++)
        if (!label_is_required(label) && label->class_index == detection->class_index &&
            label_overlap(detection->box, label) >= LEAST_OVERLAP)
            return true;
    return false;
}

// Each free detection, best first, takes the free label that it overlaps most.
static void pair_up(Pairs *pairs, bool same_class) {
    for (int i = 0; i < pairs->sure; i++) {
        const Detection *detection = &pairs->found.items[i];
        if (pairs->finding[i] != NONE || (!same_class && is_excused(pairs->sample, detection)))
            continue;
        double most = LEAST_OVERLAP;
        for (int j = 0; j < pairs->sample->label_count; j++) {
            const Label *label = &pairs->sample->labels[j];
            if (pairs->finder[j] != NONE || !label_is_required(label) ||
                (label->class_index == detection->class_index) != same_class)
                continue;
            double overlap = label_overlap(detection->box, label);
            if (overlap >= most) {
                most = overlap;
                pairs->finding[i] = j;
            }
        }
        if (pairs->finding[i] != NONE)
            pairs->finder[pairs->finding[i]] = i;
    }
}

static double image_share(const Mistake *mistake) {
    Box box = mistake->box;
    return (double)(box.right - box.left) * (box.bottom - box.top) / mistake->sample->width / mistake->sample->height;
}

static bool is_worse_miss(const Mistake *a, const Mistake *b) {
    return a->score != b->score ? a->score < b->score : image_share(a) > image_share(b);
}

static bool is_worse_alarm(const Mistake *a, const Mistake *b) {
    return a->score > b->score;
}

static void rank(Mistakes *list, Mistake mistake, bool (*is_worse)(const Mistake *, const Mistake *)) {
    int place = list->count;
    for (; place > 0 && is_worse(&mistake, &list->items[place - 1]); place--)
        if (place < MOST_MISTAKES)
            list->items[place] = list->items[place - 1];
    if (place < MOST_MISTAKES)
        list->items[place] = mistake;
    list->count = LESSER(list->count + 1, MOST_MISTAKES);
}

static float best_score_on(const Pairs *pairs, const Label *label) {
    for (const Detection *item = pairs->found.items; item < pairs->found.items + pairs->found.count; item++)
        if (item->class_index == label->class_index && label_overlap(item->box, label) >= LEAST_OVERLAP)
            return item->score;
    return 0;
}

static void review_labels(Review *review, const Pairs *pairs) {
    Mistakes misses = {0};
    for (int i = 0; i < pairs->sample->label_count; i++) {
        const Label *label = &pairs->sample->labels[i];
        if (!label_is_required(label))
            continue;
        int detected = pairs->finder[i] == NONE ? NONE : pairs->found.items[pairs->finder[i]].class_index;
        APPEND(review->pairings, review->pairing_count, (Pairing){label->class_index, detected});
        if (detected != label->class_index)
            rank(&misses,
                 (Mistake){pairs->sample, label->box, label->class_index, best_score_on(pairs, label), detected, 0},
                 is_worse_miss);
    }
    if (misses.count)
        rank(&review->misses, misses.items[0], is_worse_miss);
}

static Mistake false_alarm(const Sample *sample, const Detection *detection) {
    Mistake alarm = {sample, detection->box, detection->class_index, detection->score, NONE, 0};
    for (const Label *label = sample->labels; label < sample->labels + sample->label_count; label++) {
        float overlap = label->crowd ? 0 : (float)label_overlap(detection->box, label);
        if (label->class_index == detection->class_index)
            alarm.overlap = fmaxf(alarm.overlap, overlap);
        else if (overlap >= LEAST_OVERLAP)
            alarm.other = label->class_index;
    }
    return alarm;
}

static void review_detections(Review *review, const Pairs *pairs) {
    bool ranked = false;
    for (int i = 0; i < pairs->sure; i++) {
        const Detection *detection = &pairs->found.items[i];
        int label = pairs->finding[i];
        if (label == NONE ? is_excused(pairs->sample, detection)
                          : pairs->sample->labels[label].class_index == detection->class_index)
            continue;
        if (label == NONE)
            APPEND(review->pairings, review->pairing_count, (Pairing){NONE, detection->class_index});
        if (!ranked)
            rank(&review->alarms, false_alarm(pairs->sample, detection), is_worse_alarm);
        ranked = true;
    }
}

static int *unpaired(int count) {
    int *partners = NEW(int, count);
    for (int i = 0; i < count; i++)
        partners[i] = NONE;
    return partners;
}

void review_image(Review *review, const Sample *sample, Detections found) {
    Pairs pairs = {sample, found, 0, unpaired(sample->label_count), unpaired(found.count)};
    while (pairs.sure < found.count && found.items[pairs.sure].score >= REVIEW_CONFIDENCE)
        pairs.sure++;
    pair_up(&pairs, true);
    pair_up(&pairs, false);
    review_labels(review, &pairs);
    review_detections(review, &pairs);
    free(pairs.finder);
    free(pairs.finding);
}

typedef struct {
    Review *review;
    Tally *tally;
    int *class_map;
} Reviewer;

static void point_back(Mistakes *list, const Sample *copy, const Sample *sample) {
    for (int i = 0; i < list->count; i++)
        if (list->items[i].sample == copy)
            list->items[i].sample = sample;
}

static void observe(void *observer, const Sample *sample, Detections found) {
    Reviewer *reviewer = observer;
    Sample known = *sample;
    known.labels = NEW(Label, sample->label_count);
    known.label_count = 0;
    for (int i = 0; i < sample->label_count; i++) {
        Label label = sample->labels[i];
        label.class_index = reviewer->class_map[label.class_index];
        if (label.class_index >= 0)
            known.labels[known.label_count++] = label;
    }
    tally_add(reviewer->tally, found.items, found.count, known.labels, known.label_count);
    review_image(reviewer->review, &known, found);
    point_back(&reviewer->review->misses, &known, sample);
    point_back(&reviewer->review->alarms, &known, sample);
    free(known.labels);
}

bool review_model(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
                  Review *review, Error *error) {
    int class_count = model->graph.heads.class_count;
    *review = (Review){.curves = NEW(Curves, class_count)};
    Reviewer reviewer = {review, tally_create(options->protocol, class_count),
                         dataset_match_classes(samples->dataset, model->class_names, class_count)};
    EvaluatorOptions observed = *options;
    observed.observe = observe;
    observed.observer = &reviewer;
    bool ok = evaluate(device, model, samples, &observed, &review->evaluation, error);
    for (int i = 0; ok && i < class_count; i++)
        review->curves[i] = tally_curves(reviewer.tally, i);
    tally_free(reviewer.tally);
    free(reviewer.class_map);
    return ok;
}

void review_free(Review *review) {
    evaluation_free(&review->evaluation);
    free(review->curves);
    free(review->pairings);
    *review = (Review){0};
}
