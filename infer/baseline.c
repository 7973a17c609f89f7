#include "infer/baseline.h"

#include "base/log.h"
#include "base/memory.h"
#include "data/readers/json_stream.h"
#include "infer/baseline_ids.h"

typedef struct {
    Detection detection;
    int sample, place; // the place in the file settles ties
} Result;

typedef struct {
    const Dataset *dataset;
    BaselineIds *ids;
    bool *scored; // for each sample
    Result *results;
    int count, elsewhere, unknown; // those two are of images that are not scored, and of classes that the data lacks
    int overhanging, tiny;
} Results;

static bool read_detection(const json_t *entry, Detection *detection, Error *error) {
    const json_t *box = json_object_get(entry, "bbox");
    double values[4], score;
    bool ok = json_array_size(box) == 4;
    for (int i = 0; ok && i < 4; i++)
        ok = json_to_number(json_array_get(box, i), &values[i]);
    if (!ok || values[2] < 0 || values[3] < 0)
        return FAIL(error, "a detection needs a bbox of left, top, width and height; give a COCO results file");
    if (!json_to_number(json_object_get(entry, "score"), &score) || score < 0 || score > 1)
        return FAIL(error, "a detection needs a score from 0 to 1; give a COCO results file");
    detection->box =
        (Box){(float)values[0], (float)values[1], (float)(values[0] + values[2]), (float)(values[1] + values[3])};
    detection->score = score > 0 ? (float)score : 0; // never -0, since scores are sorted by their bits
    return true;
}

static bool visit(void *user, const char *key, const json_t *entry, int line, Error *error) {
    (void)key;
    (void)line;
    Results *results = user;
    Result result = {.place = results->count};
    if (!read_detection(entry, &result.detection, error) ||
        !baseline_find_sample(results->ids, entry, &result.sample, error) ||
        !baseline_find_class(results->ids, entry, &result.detection.class_index, error))
        return false;
    if (result.sample < 0 || !results->scored[result.sample]) {
        results->elsewhere++;
    } else if (result.detection.class_index < 0) {
        results->unknown++;
    } else {
        const Sample *sample = &results->dataset->samples[result.sample];
        Box box = result.detection.box;
        results->overhanging += box.right > 1.1 * sample->width || box.bottom > 1.1 * sample->height;
        results->tiny += box.right <= 2 && box.bottom <= 2;
        APPEND(results->results, results->count, result);
    }
    return true;
}

// Each of these would give a low score that looks like the detector's own.
static bool check_results(const char *path, const Results *results, Error *error) {
    if (!results->count && results->unknown)
        return FAIL(error, "%s: none of its classes is among the data's; classes are matched by name", path);
    if (!results->count && results->elsewhere)
        return FAIL(error, "%s: none of its detections is of the images to be scored; choose another --split", path);
    if (results->count && results->tiny == results->count)
        return FAIL(error, "%s: its boxes are fractions of the image; write them in pixels", path);
    if (results->overhanging > results->count / 5)
        log_warning("%s: %d of %d boxes run far past their image; a bbox is left, top, width and height, in pixels of "
                    "the original",
                    path, results->overhanging, results->count);
    if (results->unknown)
        log_warning("%s: %d detections of classes that the data lacks are not scored", path, results->unknown);
    if (results->elsewhere)
        log_note("%s: %d detections are of images outside the split, and are left out.", path, results->elsewhere);
    return true;
}

static int compare_results(const void *first, const void *second) {
    const Result *a = first, *b = second;
    if (a->sample != b->sample)
        return a->sample - b->sample;
    if (a->detection.score != b->detection.score)
        return a->detection.score > b->detection.score ? -1 : 1;
    return a->place - b->place;
}

// Returns how many images have no entry at all.
static int score_results(Results *results, int first_class, const BaselineOptions *options, Scorer *scorer) {
    if (results->count)
        qsort(results->results, (size_t)results->count, sizeof(Result), compare_results);
    int bare = 0, most = scored_detections(options->most_detections);
    Detection *detections = NEW(Detection, most);
    for (int sample = 0, next = 0; sample < results->dataset->sample_count; sample++) {
        int count = 0, start = next;
        for (; next < results->count && results->results[next].sample == sample; next++)
            if (count < most && results->results[next].detection.score >= options->confidence) {
                detections[count] = results->results[next].detection;
                detections[count++].class_index -= first_class;
            }
        if (results->scored[sample])
            scorer_add(scorer, &results->dataset->samples[sample], detections, count);
        bare += results->scored[sample] && next == start;
    }
    free(detections);
    return bare;
}

static bool read_results(const char *path, Results *results, int *first_class, Error *error) {
    if (!json_stream_array(path, visit, results, error))
        return false;
    if (!baseline_first_class(results->ids, first_class, error)) {
        error_prefix(error, "%s", path);
        return false;
    }
    for (int i = 0; *first_class && i < results->count; i++)
        if (!results->results[i].detection.class_index)
            return FAIL(error, "%s: some of its category ids are names and some are numbers; write them alike", path);
    return check_results(path, results, error);
}

bool baseline_evaluate(const char *path, const Subset *samples, const BaselineOptions *options, Evaluation *evaluation,
                       Error *error) {
    const Dataset *dataset = samples->dataset;
    Results results = {.dataset = dataset,
                       .ids = baseline_ids_create(samples, options->categories, error),
                       .scored = NEW(bool, dataset->sample_count)};
    for (int i = 0; i < samples->count; i++)
        results.scored[samples->indices[i]] = true;
    ScoringRules rules = {options->protocol, dataset->class_count, NULL, options->by, options->most_detections > 0};
    Scorer *scorer = results.ids ? scorer_create(samples, &rules, error) : NULL;
    int first_class = 0;
    bool ok = scorer && read_results(path, &results, &first_class, error);
    if (ok) {
        int bare = score_results(&results, first_class, options, scorer);
        if (bare)
            log_warning("%s: has no detection in %d of the %d images; their objects count as missed", path, bare,
                        samples->count);
        *evaluation = scorer_evaluate(scorer);
        ok = evaluation->all.label_count || FAIL(error, "%s: the images to be scored have no labels", dataset->root);
        if (!ok)
            evaluation_free(evaluation);
    }
    scorer_free(scorer);
    baseline_ids_free(results.ids);
    free(results.scored);
    free(results.results);
    return ok;
}
