#include "infer/evaluate.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/parcel.h"
#include "base/text.h"
#include "infer/validation_loss.h"

#include <string.h>

typedef struct {
    const Sample *sample;
    Letterbox letterbox;
    Targets targets;
    Photo cached; // without pixels until it is first read, and for good if the cache has no room
} Item;

struct Evaluator {
    const Model *model;
    EvaluatorOptions options;
    Subset samples;
    Detector *detector;
    Tiler *tiler;   // or NULL
    int *class_map; // from the data's classes to the model's
    Item *items;    // by input shape, then in the data's order
    int item_count;
    Share share; // of the items
    int most_batch;
    size_t cached_bytes;
};

EvaluatorOptions evaluator_defaults(int size, Type precision) {
    return (EvaluatorOptions){
        .size = size, .precision = precision, .confidence = 0.001F, .iou = 0.6F, .cache_bytes = (size_t)512 << 20};
}

// The first few, for a message. The caller frees it.
static char *list_names(char *const *names, int count) {
    enum { SHOWN = 8 };
    char *list = text_copy(count ? names[0] : "none");
    for (int i = 1; i < LESSER(count, SHOWN + 1); i++) {
        char *longer =
            i < SHOWN ? text_format("%s, %s", list, names[i]) : text_format("%s and %d more", list, count - i);
        free(list);
        list = longer;
    }
    return list;
}

static bool check_classes(const Subset *samples, const Model *model, const int *class_map, Error *error) {
    const Dataset *dataset = samples->dataset;
    bool *labelled = NEW(bool, dataset->class_count);
    for (int i = 0; i < samples->count; i++) {
        const Sample *sample = subset_sample(samples, i);
        for (int j = 0; j < sample->label_count; j++)
            labelled[sample->labels[j].class_index] |= label_is_required(&sample->labels[j]);
    }
    char **unknown = NEW(char *, dataset->class_count);
    int known_count = 0, unknown_count = 0;
    for (int i = 0; i < dataset->class_count; i++) {
        known_count += labelled[i] && class_map[i] >= 0;
        if (labelled[i] && class_map[i] < 0)
            unknown[unknown_count++] = dataset->class_names[i];
    }
    char *lacking = list_names(unknown, unknown_count);
    char *present = list_names(model->class_names, model->graph.heads.class_count);
    if (!known_count && !unknown_count)
        error_set(error, "%s: the images to be scored have no labels", dataset->root);
    else if (!known_count)
        error_set(error,
                  "%s: none of the labels' classes (%s) is among the model's (%s); classes are matched by name, so "
                  "name them alike (numbered ones in classes.txt)",
                  dataset->root, lacking, present);
    else if (unknown_count)
        log_warning("%s: classes that the model lacks are not scored: %s", dataset->root, lacking);
    free(present);
    free(lacking);
    free(unknown);
    free(labelled);
    return known_count > 0;
}

static int compare_shapes(const Letterbox *a, const Letterbox *b) {
    return a->input_width != b->input_width ? b->input_width - a->input_width : b->input_height - a->input_height;
}

static int compare_items(const void *first, const void *second) {
    const Item *a = first, *b = second;
    int order = compare_shapes(&a->letterbox, &b->letterbox);
    return order ? order : (int)(a->sample - b->sample);
}

static Item *list_items(const Subset *samples, const Model *model, int size) {
    Item *items = NEW(Item, samples->count);
    for (int i = 0; i < samples->count; i++) {
        const Sample *sample = subset_sample(samples, i);
        items[i] = (Item){.sample = sample, .letterbox = letterbox_for(model, sample->width, sample->height, size)};
    }
    qsort(items, (size_t)samples->count, sizeof *items, compare_items);
    return items;
}

static void plan_loss(Evaluator *evaluator, DetectorOptions *detection) {
    detection->loss = *evaluator->options.loss;
    for (Item *item = evaluator->items; item < evaluator->items + evaluator->item_count; item++) {
        item->targets = targets_of_sample(item->sample, &item->letterbox, evaluator->class_map);
        loss_count_matches(&evaluator->model->graph.heads, &item->letterbox, item->targets, &detection->loss);
        detection->most_targets = GREATER(detection->most_targets, evaluator->most_batch * item->targets.count);
    }
}

static Evaluator *create(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
                         bool once, Error *error) {
    Evaluator *evaluator = NEW(Evaluator, 1);
    *evaluator = (Evaluator){.model = model, .options = *options, .most_batch = GREATER(device->inference_batch, 1)};
    DetectorOptions detection = detector_defaults(options->size, options->precision);
    detection.settings.confidence = options->confidence;
    detection.settings.iou = options->iou;
    detection.settings.every_class = true;
    detection.settings.most_detections = scored_detections(options->most_detections);
    bool tiled = options->tiling.side > 0;
    detection.one_engine = once && !tiled;
    if (once || tiled)
        evaluator->options.cache_bytes = 0;
    evaluator->class_map = dataset_match_classes(samples->dataset, model->class_names, model->graph.heads.class_count);
    evaluator->items = list_items(samples, model, options->size);
    evaluator->item_count = samples->count;
    evaluator->share = team_share(options->team, samples->count);
    if (options->loss)
        plan_loss(evaluator, &detection);
    evaluator->detector = detector_create(device, model, &detection, error);
    if (!evaluator->detector || !check_classes(samples, model, evaluator->class_map, error)) {
        evaluator_free(evaluator);
        return NULL;
    }
    if (tiled) { // the tiles of one photo fill the batches
        evaluator->tiler = tiler_create(evaluator->detector, model, &detection, options->tiling, evaluator->most_batch);
        evaluator->most_batch = 1;
    }
    evaluator->samples =
        (Subset){samples->dataset, duplicate(samples->indices, samples->count, sizeof(int)), samples->count};
    return evaluator;
}

Evaluator *evaluator_create(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
                            Error *error) {
    scoring_check_limits(samples, options->protocol, options->most_detections);
    return create(device, model, samples, options, false, error);
}

void evaluator_free(Evaluator *evaluator) {
    if (!evaluator)
        return;
    for (int i = 0; i < evaluator->item_count; i++) {
        photo_free(&evaluator->items[i].cached);
        free(evaluator->items[i].targets.items);
    }
    tiler_free(evaluator->tiler);
    detector_free(evaluator->detector);
    free(evaluator->items);
    free(evaluator->samples.indices);
    free(evaluator->class_map);
    free(evaluator);
}

// What one run over the images holds.
typedef struct {
    Evaluator *evaluator;
    Feed *feed; // of the images that were not cached when the run began
    Scorer *scorer;
    Photo *photos; // these two have room for a batch
    Detections *found;
    Parcel report; // of the detections, where the leader is to score them
    double losses[3];
    int crowded; // images with a tile that had more likely objects than detections count
} Run;

static bool take_photo(Run *run, Item *item, Photo *photo, Error *error) {
    if (item->cached.scaled.pixels) {
        *photo = item->cached;
        return true;
    }
    Error cause;
    if (!feed_next(run->feed, photo, &cause))
        return FAIL(error, "%s; " SKIP_BAD_HINT, cause.message);
    if (photo->letterbox.photo_width != item->sample->width || photo->letterbox.photo_height != item->sample->height) {
        photo_free(photo);
        return FAIL(error, "%s: has changed size since the data set was read", item->sample->path);
    }
    photo->targets = item->targets;
    Evaluator *evaluator = run->evaluator;
    size_t bytes = (size_t)photo->scaled.width * photo->scaled.height * 3;
    if (evaluator->cached_bytes + bytes <= evaluator->options.cache_bytes) {
        evaluator->cached_bytes += bytes;
        photo->key = tile_keys_reserve(1);
        item->cached = *photo;
    }
    return true;
}

static void score_image(Run *run, const Sample *sample, Detections found) {
    const Evaluator *evaluator = run->evaluator;
    if (evaluator->options.team && evaluator->options.team->rank > 0) {
        parcel_put(&run->report, &found.count, sizeof found.count);
        parcel_put(&run->report, found.items, found.count * sizeof *found.items);
        return;
    }
    scorer_add(run->scorer, sample, found.items, found.count);
    if (evaluator->options.observe)
        evaluator->options.observe(evaluator->options.observer, sample, found);
}

// A batch's object loss is a mean over its cells. Here it counts by its share of the cells that all the images would
// have in training, where they are square.
static void add_losses(Run *run, const Letterbox *letterbox, int batch) {
    const Evaluator *evaluator = run->evaluator;
    double size = evaluator->options.size, area = (double)batch * letterbox->input_width * letterbox->input_height;
    const double shares[] = {1, area / (evaluator->item_count * size * size), 1};
    for (int term = 0; term < COUNT_OF(shares); term++)
        run->losses[term] += shares[term] * detector_losses(evaluator->detector)[term];
}

static bool run_tiled(Run *run, const Sample *sample, Error *error) {
    const float likely = 0.1F; // at the usual confidence, tiles are often full of weaker ones
    const Evaluator *evaluator = run->evaluator;
    if (!tiler_run(evaluator->tiler, run->photos, sample->path, run->found, error))
        return false;
    run->crowded += tiler_lost_score(evaluator->tiler) > likely;
    if (evaluator->options.most_detections)
        run->found->count = LESSER(run->found->count, evaluator->options.most_detections);
    return true;
}

static bool run_batch(Run *run, Item *items, int count, int batch, Error *error) {
    int taken = 0;
    while (taken < count && take_photo(run, &items[taken], &run->photos[taken], error))
        taken++;
    bool ok = taken == count && (run->evaluator->tiler ? run_tiled(run, items->sample, error)
                                                       : detector_run_batch(run->evaluator->detector, run->photos,
                                                                            count, batch, run->found, error));
    if (ok)
        add_losses(run, &items->letterbox, batch);
    for (int i = 0; i < taken; i++) {
        if (ok)
            score_image(run, items[i].sample, run->found[i]);
        if (!items[i].cached.scaled.pixels)
            photo_free(&run->photos[i]);
    }
    return ok;
}

// Items of one shape, in batches that are as even as can be, so that few of the last one's places are empty.
static bool run_group(Run *run, int first, int end, Error *error) {
    Evaluator *evaluator = run->evaluator;
    int batch = even_batch(end - first, evaluator->most_batch);
    for (int i = first; i < end; i += batch) {
        log_progress((double)i / evaluator->item_count, "evaluating: %d of %d images", i, evaluator->item_count);
        if (!run_batch(run, &evaluator->items[i], LESSER(batch, end - i), batch, error))
            return false;
    }
    return true;
}

static bool run_groups(Run *run, Error *error) {
    const Item *items = run->evaluator->items;
    Share share = run->evaluator->share;
    for (int first = share.first, end = first, last = first + share.count; first < last; first = end) {
        while (end < last && compare_shapes(&items[first].letterbox, &items[end].letterbox) == 0)
            end++;
        if (!run_group(run, first, end, error))
            return false;
    }
    return true;
}

// The shares follow one another, so the leader scores the images in the order in which one process would.
static void gather_reports(Run *run, Team *team) {
    const Evaluator *evaluator = run->evaluator;
    for (int rank = 1; rank < team->size; rank++) {
        Parcel other = {0};
        parcel_broadcast(team, rank, rank == team->rank ? &run->report : &other);
        Share share = share_of(evaluator->item_count, rank, team->size);
        for (int i = share.first; team->rank == 0 && i < share.first + share.count; i++) {
            int count = *PARCEL_TAKE(&other, int, 1);
            score_image(run, evaluator->items[i].sample, (Detections){PARCEL_TAKE(&other, Detection, count), count});
        }
        parcel_free(&other);
    }
    team->sum(team, run->losses, COUNT_OF(run->losses));
}

bool evaluator_run(Evaluator *evaluator, const float *values, Evaluation *evaluation, Error *error) {
    const EvaluatorOptions *options = &evaluator->options;
    ScoringRules rules = {options->protocol, evaluator->model->graph.heads.class_count, evaluator->class_map,
                          options->by, options->most_detections > 0 || evaluator->tiler};
    Scorer *scorer = scorer_create(&evaluator->samples, &rules, error);
    if (!scorer)
        return false;
    char **paths = NEW(char *, evaluator->item_count);
    int path_count = 0;
    for (int i = evaluator->share.first; i < evaluator->share.first + evaluator->share.count; i++)
        if (!evaluator->items[i].cached.scaled.pixels)
            paths[path_count++] = evaluator->items[i].sample->path;
    FeedOptions reading = {.size = options->size, .threads = options->threads, .ahead = evaluator->most_batch};
    if (evaluator->tiler) // originals are large, and detecting in one takes far longer than decoding it
        reading = (FeedOptions){options->size, true, 1, 1};
    Run run = {.evaluator = evaluator,
               .feed = feed_create(paths, path_count, evaluator->model, &reading),
               .scorer = scorer,
               .photos = NEW(Photo, evaluator->most_batch),
               .found = NEW(Detections, evaluator->most_batch)};
    detector_load(evaluator->detector, values);
    bool ok = run_groups(&run, error);
    log_progress_end();
    if (ok && options->team)
        gather_reports(&run, options->team);
    if (ok) {
        if (run.crowded)
            log_warning("%d of the images have a tile with more than the %d detections that count; raise "
                        "--max-detections, or lower --tile-size",
                        run.crowded, scored_detections(options->most_detections));
        *evaluation = scorer_evaluate(scorer);
        memcpy(evaluation->losses, run.losses, sizeof run.losses);
    }
    parcel_free(&run.report);
    free(run.found);
    free(run.photos);
    scorer_free(scorer);
    feed_free(run.feed);
    free(paths);
    return ok;
}

bool evaluate(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
              Evaluation *evaluation, Error *error) {
    Evaluator *evaluator = create(device, model, samples, options, true, error);
    bool ok = evaluator && evaluator_run(evaluator, model->values, evaluation, error);
    evaluator_free(evaluator);
    return ok;
}
