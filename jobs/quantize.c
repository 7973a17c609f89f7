#include "jobs/quantize.h"

#include "base/log.h"
#include "base/memory.h"
#include "infer/calibration.h"
#include "infer/sensitivity.h"

#include <string.h>

enum { PROBES = 4 };

// The steering images are held to a share of the limit, since other images will lose a little more or less.
static const double MARGIN = 0.75;
// mAP50-95 feels a box move by a pixel, and may fall this many times as far.
static const double STRICT_ALLOWANCE = 2;
// Each step back to floating point leaves this share of the harm.
static const double HARM_LEFT = 0.55;

typedef struct {
    const QuantizeRequest *request;
    EvaluatorOptions scoring;
    Subset order, steering; // the second is a part of the first
    Scores steering_before;
    Model *model;
    Sensitivity *groups;
    int group_count, spared;
} Search;

static bool has_known_label(const Subset *samples, const Model *model) {
    int *map = dataset_match_classes(samples->dataset, model->class_names, model->graph.heads.class_count);
    bool found = false;
    for (int i = 0; i < samples->count; i++) {
        const Sample *sample = subset_sample(samples, i);
        for (int j = 0; j < sample->label_count; j++)
            found |= label_is_required(&sample->labels[j]) && map[sample->labels[j].class_index] >= 0;
    }
    free(map);
    return found;
}

static Subset part_of(const Subset *samples, int first, int most) {
    return (Subset){samples->dataset, samples->indices + first, LESSER(samples->count - first, most)};
}

// As far as there are enough, it steers by images that it did not calibrate on.
static Subset choose_steering(const Subset *order, int calibration_count, const Model *model) {
    Subset others =
        part_of(order, GREATER(LESSER(calibration_count, order->count - STEERING_IMAGES), 0), STEERING_IMAGES);
    return has_known_label(&others, model) ? others : part_of(order, 0, STEERING_IMAGES);
}

static bool score_steering(const Search *search, const Model *model, Scores *scores, Error *error) {
    Evaluation evaluation = {0};
    bool ok = evaluate(search->request->device, model, &search->steering, &search->scoring, &evaluation, error);
    *scores = evaluation.all;
    evaluation_free(&evaluation);
    return ok;
}

// Against a model's own boxes, the strict thresholds count shifts that no label could tell, so they set no limit.
static bool is_within(const Search *search, const Scores *before, const Scores *after, double share,
                      const char *images) {
    const QuantizeRequest *request = search->request;
    double drop = before->map50 - after->map50, strict_drop = before->map50_95 - after->map50_95;
    double limit = share * request->most_drop;
    bool within = drop <= limit && (request->by_agreement || strict_drop <= STRICT_ALLOWANCE * limit);
    int count = model_int8_count(search->model);
    const char *verdict = within ? "" : ": too much";
    if (request->by_agreement)
        log_note("%d convolutions in int8, on %s images: agreement %+.4f%s", count, images, -drop, verdict);
    else
        log_note("%d convolutions in int8, on %s images: mAP50 %+.4f, mAP50-95 %+.4f%s", count, images, -drop,
                 -strict_drop, verdict);
    return within;
}

static bool score_held_out(const Search *search, const Model *model, Variant *variant, Error *error) {
    return variant_set(variant, model_copy(model), search->request->device, &search->request->held_out,
                       &search->scoring, error);
}

static bool judge(const Search *search, Quantized *result, bool *accepted, Error *error) {
    Scores scores;
    if (!score_steering(search, search->model, &scores, error))
        return false;
    if (!is_within(search, &search->steering_before, &scores, search->request->most_drop < 1 ? MARGIN : 1,
                   "the steering"))
        return true;
    Variant *variants = result->variants;
    if (!score_held_out(search, search->model, &variants[1], error))
        return false;
    *accepted =
        !search->request->may_veto || is_within(search, &variants[0].scores, &variants[1].scores, 1, "the scored");
    result->vetoed |= !*accepted;
    return true;
}

static double harm_left(const Search *search) {
    double sum = 0;
    for (int i = search->spared; i < search->group_count; i++)
        sum += search->groups[i].harm;
    return sum;
}

static bool spare_the_worst(Search *search, Error *error) {
    const QuantizeRequest *request = search->request;
    Subset probes = part_of(&search->order, 0, PROBES);
    if (!search->groups) // in float32, since the rounding of 16 bits would drown out a single layer's
        search->groups =
            sensitivity_rank(request->device, TYPE_F32, search->model, &probes, &search->group_count, error);
    if (!search->groups)
        return false;
    double goal = HARM_LEFT * harm_left(search);
    do
        sensitivity_spare(search->model, &search->groups[search->spared++]);
    while (search->spared < search->group_count && harm_left(search) >= goal);
    return search->model->spreads ||
           FAIL(error, "no layer can run in int8 within a drop of %g; allow more with --max-drop", request->most_drop);
}

bool quantize(const Model *model, const QuantizeRequest *request, Quantized *result, Error *error) {
    Search search = {.request = request,
                     .scoring = evaluator_defaults(model->size, request->precision),
                     .order = calibration_order(&request->training, request->seed)};
    // COCO's average over 101 recalls would take a whole hundredth for the first detection that is lost.
    search.scoring.protocol = request->by_agreement ? PROTOCOL_VOC : PROTOCOL_COCO;
    Subset calibration = part_of(&search.order, 0, request->images);
    search.steering = choose_steering(&search.order, calibration.count, model);
    *result = (Quantized){{{.name = type_name(request->precision)}, {.name = "int8"}}, calibration.count, false};
    bool ok = score_held_out(&search, model, &result->variants[0], error) &&
              score_steering(&search, model, &search.steering_before, error);
    search.model = ok ? calibrate(request->device, request->precision, model, &calibration, error) : NULL;
    ok = search.model != NULL;
    for (bool accepted = false; ok && !accepted;)
        ok = judge(&search, result, &accepted, error) && (accepted || spare_the_worst(&search, error));
    model_free(search.model);
    free(search.groups);
    free(search.order.indices);
    return ok &&
           variants_time(result->variants, COUNT_OF(result->variants), request->device, request->precision, error);
}

void quantized_free(Quantized *result) {
    for (int i = 0; i < COUNT_OF(result->variants); i++)
        variant_clear(&result->variants[i]);
}
