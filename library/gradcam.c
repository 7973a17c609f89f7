#include "base/log.h"
#include "library/handle.h"
#include "nn/math/detect.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    espalier_detector *detector;
    const espalier_image *image;
    const espalier_gradcam_options *options;
    float *heat;
    size_t heat_count;
} Explaining;

void espalier_default_gradcam_options(espalier_gradcam_options *options, size_t struct_size) {
    options_give(options, struct_size, &(espalier_gradcam_options){0}, sizeof *options);
}

static bool prepare_explainer(espalier_detector *detector, const char *layer) {
    Work *work = &detector->work;
    if (work->explainer && strcmp(work->layer, layer) == 0)
        return true;
    explainer_free(work->explainer);
    snprintf(work->layer, sizeof work->layer, "%s", layer);
    work->explainer =
        explainer_create(detector->device, detector->model, &detector->options, *layer ? layer : NULL, scope_error());
    return work->explainer != NULL;
}

static float box_distance(Box a, Box b) {
    return fabsf(a.left - b.left) + fabsf(a.top - b.top) + fabsf(a.right - b.right) + fabsf(a.bottom - b.bottom);
}

// The explainer has detections of its own, which for a quantised model differ a little from the caller's.
static void choose_nearest(Detections found, const espalier_detection *wanted, bool *chosen) {
    Box box = box_of_detection(wanted);
    int nearest = NONE;
    for (int i = 0; i < found.count; i++)
        if (found.items[i].class_index == wanted->class_index && detect_overlaps(found.items[i].box, box, 0.5F) &&
            (nearest == NONE || box_distance(found.items[i].box, box) < box_distance(found.items[nearest].box, box)))
            nearest = i;
    if (nearest == NONE)
        log_warning("Grad-CAM does not find the detection at %.0f, %.0f again, so it gets no heat", box.left, box.top);
    else
        chosen[nearest] = true;
}

static espalier_status explain(void *context) {
    static const Method methods[] = {[ESPALIER_METHOD_GRADCAM] = METHOD_GRADCAM,
                                     [ESPALIER_METHOD_LAYERCAM] = METHOD_LAYERCAM,
                                     [ESPALIER_METHOD_HIRESCAM] = METHOD_HIRESCAM};
    const Explaining *call = context;
    espalier_detector *detector = call->detector;
    espalier_gradcam_options options = {0};
    int most = detector->options.settings.most_detections;
    if (options_take(&options, sizeof options, call->options) ||
        check_range("method", options.method, 0, ESPALIER_METHOD_HIRESCAM) ||
        check_range("detection_count", options.detection_count, 0, options.detections ? most : 0))
        return ESPALIER_ERROR_ARGUMENT;
    espalier_status status = handle_look(detector, call->image);
    if (status)
        return status;
    int width = call->image->width, height = call->image->height;
    if (!call->heat || call->heat_count < (size_t)width * height)
        return REFUSE("the heat has room for %zu values, and an image of %d x %d needs %zu",
                      call->heat ? call->heat_count : 0, width, height, (size_t)width * height);
    if (!prepare_explainer(detector, options.layer ? options.layer : ""))
        return ESPALIER_ERROR_ARGUMENT;
    Detections found;
    if (!explainer_look(detector->work.explainer, &detector->work.photo, &found, scope_error()))
        return ESPALIER_ERROR_DEVICE;
    memset(detector->chosen, !options.detections, found.count * sizeof *detector->chosen);
    for (int i = 0; options.detections && i < options.detection_count; i++)
        choose_nearest(found, &options.detections[i], detector->chosen);
    Heatmap map;
    if (!explainer_map(detector->work.explainer, methods[options.method], detector->chosen, &map, scope_error()))
        return ESPALIER_ERROR_DEVICE;
    heatmap_sample(&map, width, height, call->heat);
    return ESPALIER_OK;
}

espalier_status espalier_gradcam(espalier_detector *detector, const espalier_image *image,
                                 const espalier_gradcam_options *options, float *heat, size_t heat_count) {
    return handle_run(detector, explain, &(Explaining){detector, image, options, heat, heat_count});
}
