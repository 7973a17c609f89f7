#include "infer/detector.h"

#include "base/memory.h"
#include "infer/engine_pool.h"

struct Detector {
    EnginePool pool;
    int room;              // images that the next two hold
    Detection *detections; // [room][most_detections]
    int *counts;
    Totals totals;
};

DetectorOptions detector_defaults(int size, Type precision) {
    return (DetectorOptions){
        .size = size,
        .precision = precision,
        .settings = {.confidence = 0.25F, .iou = 0.45F, .most_candidates = 30000, .most_detections = 1000}};
}

float detections_missing_under(Detections found, const DetectSettings *settings) {
    return found.count == settings->most_detections ? found.items[found.count - 1].score : 0;
}

Detector *detector_create(Device *device, const Model *model, const DetectorOptions *options, Error *error) {
    if (!model_check_size(model, options->size, error))
        return NULL;
    Detector *detector = NEW(Detector, 1);
    EngineOptions engine = {.purpose = PURPOSE_DETECT,
                            .precision = options->precision,
                            .detect = options->settings,
                            .loss = options->loss,
                            .most_targets = options->most_targets};
    detector->pool = (EnginePool){.device = device, .model = model, .options = engine, .capacity = options->one_engine};
    return detector;
}

void detector_free(Detector *detector) {
    if (!detector)
        return;
    engine_pool_clear(&detector->pool);
    free(detector->detections);
    free(detector->counts);
    free(detector);
}

void detector_load(Detector *detector, const float *values) {
    engine_pool_load(&detector->pool, values);
}

static Detections restore(const Letterbox *letterbox, Detection *detections, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (letterbox_restore(letterbox, &detections[i].box))
            detections[kept++] = detections[i];
    return (Detections){detections, kept};
}

bool detector_run_batch(Detector *detector, const Photo *photos, int count, int batch, Detections *found,
                        Error *error) {
    size_t most = (size_t)detector->pool.options.detect.most_detections;
    if (batch > detector->room) {
        free(detector->detections);
        free(detector->counts);
        detector->detections = NEW(Detection, batch * most);
        detector->counts = NEW(int, batch);
        detector->room = batch;
    }
    Engine *engine = engine_pool_run(&detector->pool, photos, count, batch, error);
    if (!engine || !engine_read_detections(engine, detector->detections, detector->counts, error) ||
        (detector->pool.options.most_targets && !engine_read_totals(engine, &detector->totals, error)))
        return false;
    for (int i = 0; i < count; i++)
        found[i] = restore(&photos[i].letterbox, detector->detections + i * most, detector->counts[i]);
    return true;
}

bool detector_run(Detector *detector, const Photo *photo, Detections *found, Error *error) {
    return detector_run_batch(detector, photo, 1, 1, found, error);
}

const double *detector_losses(const Detector *detector) {
    return detector->totals.losses;
}
