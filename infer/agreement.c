#include "infer/agreement.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "infer/evaluate.h"

enum { VALIDATION_ONE_IN = 3 };

// Between the two, a detection is neither required nor wrong, so that a score that crosses a line costs nothing.
static const float SURE = 0.25F, DOUBTFUL = 0.05F;

static Dataset *choose_photos(const Model *model, const char *root, char *const *paths, int count, int most,
                              uint64_t seed) {
    int *order = NEW(int, count);
    for (int i = 0; i < count; i++)
        order[i] = i;
    Random random = random_stream(seed, 1);
    random_shuffle(&random, order, count);
    Dataset *dataset = NEW(Dataset, 1);
    dataset->root = text_copy(root);
    for (int i = 0; i < model->graph.heads.class_count; i++)
        APPEND(dataset->class_names, dataset->class_count, text_copy(model->class_names[i]));
    for (int i = 0; i < LESSER(count, most); i++)
        APPEND(dataset->samples, dataset->sample_count,
               (Sample){.path = text_copy(paths[order[i]]),
                        .name = text_copy(paths[order[i]]),
                        .split = (i + 1) % VALIDATION_ONE_IN ? SPLIT_TRAIN : SPLIT_VALIDATION});
    free(order);
    return dataset;
}

static bool label_photo(Detector *detector, Feed *feed, Sample *sample, Error *error) {
    Photo photo;
    if (!feed_next(feed, &photo, error))
        return false;
    sample->width = photo.letterbox.photo_width;
    sample->height = photo.letterbox.photo_height;
    Detections found;
    bool ok = detector_run(detector, &photo, &found, error);
    for (int i = 0; ok && i < found.count; i++)
        APPEND(sample->labels, sample->label_count,
               (Label){found.items[i].box, found.items[i].class_index, .difficult = found.items[i].score < SURE});
    photo_free(&photo);
    return ok;
}

static bool label_photos(Device *device, Type precision, const Model *model, Dataset *dataset, Error *error) {
    DetectorOptions options = detector_defaults(model->size, precision);
    options.settings.confidence = DOUBTFUL;
    options.settings.iou = evaluator_defaults(model->size, precision).iou;
    options.settings.every_class = true;
    options.settings.most_detections = MOST_SCORED_DETECTIONS;
    Detector *detector = detector_create(device, model, &options, error);
    if (!detector)
        return false;
    int count = dataset->sample_count;
    char **paths = NEW(char *, count);
    for (int i = 0; i < count; i++)
        paths[i] = dataset->samples[i].path;
    Feed *feed = feed_create(paths, count, model, &(FeedOptions){.size = model->size, .ahead = 1});
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        log_progress((double)i / count, "detecting with the float model: %d of %d images", i, count);
        ok = label_photo(detector, feed, &dataset->samples[i], error);
    }
    log_progress_end();
    feed_free(feed);
    free(paths);
    detector_free(detector);
    return ok;
}

static bool finds_anything(const Dataset *dataset, Split split) {
    for (const Sample *sample = dataset->samples; sample < dataset->samples + dataset->sample_count; sample++)
        if (sample->split == split && sample->label_count && !sample->labels->difficult)
            return true;
    return false;
}

Dataset *agreement_dataset(Device *device, Type precision, const Model *model, const char *root, char *const *paths,
                           int count, int most, uint64_t seed, Error *error) {
    Dataset *dataset = choose_photos(model, root, paths, count, most, seed);
    bool ok = label_photos(device, precision, model, dataset, error);
    if (!finds_anything(dataset, SPLIT_TRAIN) || !finds_anything(dataset, SPLIT_VALIDATION))
        for (int i = 0; i < dataset->sample_count; i++)
            dataset->samples[i].split = SPLIT_NONE;
    if (ok && (dataset->samples->split != SPLIT_NONE || finds_anything(dataset, SPLIT_NONE)))
        return dataset;
    if (ok)
        error_set(error, "%s: the model finds nothing in these photos; calibrate on photos that show its objects",
                  root);
    dataset_free(dataset);
    return NULL;
}
