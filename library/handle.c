#include "library/handle.h"

#include "data/codec.h"

#include <limits.h>

const espalier_detections no_detections = {0};

espalier_status check_range(const char *name, double value, double least, double most) {
    return value >= least && value <= most ? ESPALIER_OK
                                           : REFUSE("%s is %g; it must be from %g to %g", name, value, least, most);
}

espalier_status check_stride(const char *name, size_t *stride, size_t row_bytes) {
    if (!*stride)
        *stride = row_bytes;
    if (*stride < row_bytes || *stride > INT_MAX)
        return REFUSE("the %s's stride is %td; it counts bytes, and a row has %zu", name, (ptrdiff_t)*stride,
                      row_bytes);
    return ESPALIER_OK;
}

espalier_status take_intrinsics(const espalier_intrinsics *given, Intrinsics *intrinsics) {
    const double most = 1e6;
    *intrinsics = (Intrinsics){given->fx, given->fy, given->cx, given->cy};
    bool bad = check_range("fx, in pixels,", given->fx, 1, most) || check_range("fy, in pixels,", given->fy, 1, most) ||
               check_range("cx", given->cx, -most, most) || check_range("cy", given->cy, -most, most);
    return bad ? ESPALIER_ERROR_ARGUMENT : ESPALIER_OK;
}

espalier_status handle_run(espalier_detector *detector, espalier_status (*task)(void *context), void *context) {
    if (!detector)
        return REFUSE("the detector is NULL");
    if (atomic_flag_test_and_set(&detector->busy))
        return REFUSE("another call is using this detector; open one for each thread");
    espalier_status status = scope_run(&detector->scope, task, context);
    if (detector->work.ledger.emptied)
        detector->work = (Work){0};
    atomic_flag_clear(&detector->busy);
    return status;
}

espalier_status handle_look(espalier_detector *detector, const espalier_image *image) {
    static const PixelOrder orders[] = {[ESPALIER_RGB] = PIXELS_RGB,
                                        [ESPALIER_BGR] = PIXELS_BGR,
                                        [ESPALIER_RGBA] = PIXELS_RGBA,
                                        [ESPALIER_BGRA] = PIXELS_BGRA,
                                        [ESPALIER_GREY] = PIXELS_GREY};
    if (!image || !image->pixels)
        return REFUSE("the image has no pixels: it is NULL, or they are");
    if (image->order < ESPALIER_RGB || image->order > ESPALIER_GREY)
        return REFUSE("the image's order is %d; set it to ESPALIER_RGB, _BGR, _RGBA, _BGRA or _GREY", image->order);
    Pixels pixels = {image->pixels, image->width, image->height, image->stride, orders[image->order]};
    if (!image_check_size(pixels.width, pixels.height, scope_error()) ||
        check_stride("image", &pixels.stride, (size_t)pixels.width * pixel_bytes(pixels.order)))
        return ESPALIER_ERROR_ARGUMENT;
    bool ok = photo_fill(&detector->work.photo, &pixels, detector->model, detector->options.size, scope_error());
    return ok ? ESPALIER_OK : ESPALIER_ERROR_MEMORY;
}

// NMS lets no box drop a better one, so a detector for a lower confidence serves a higher one too.
static bool prepare_detector(espalier_detector *detector, float confidence) {
    Work *work = &detector->work;
    if (work->detector && work->confidence <= confidence)
        return true;
    DetectorOptions options = detector->options;
    options.settings.confidence = work->confidence = LESSER(confidence, options.settings.confidence);
    detector_free(work->detector);
    work->detector = detector_create(detector->device, detector->model, &options, scope_error());
    return work->detector != NULL;
}

espalier_status handle_detect(espalier_detector *detector, const espalier_image *image, float confidence,
                              Detections *found) {
    espalier_status status = handle_look(detector, image);
    if (status)
        return status;
    if (!prepare_detector(detector, confidence) ||
        !detector_run(detector->work.detector, &detector->work.photo, found, scope_error()))
        return ESPALIER_ERROR_DEVICE;
    while (found->count && found->items[found->count - 1].score <= confidence)
        found->count--;
    for (int i = 0; i < found->count; i++) {
        Detection item = found->items[i];
        detector->items[i] = (espalier_detection){item.box.left,   item.box.top, item.box.right,
                                                  item.box.bottom, item.score,   item.class_index};
    }
    detector->found = (espalier_detections){detector->items, found->count, image->width, image->height};
    return ESPALIER_OK;
}

typedef struct {
    espalier_detector *detector;
    const espalier_image *image;
} Detecting;

static espalier_status detect(void *context) {
    const Detecting *call = context;
    Detections found;
    return handle_detect(call->detector, call->image, call->detector->options.settings.confidence, &found);
}

espalier_status espalier_detect(espalier_detector *detector, const espalier_image *image,
                                const espalier_detections **found) {
    if (!found)
        return REFUSE("espalier_detect: the place for the detections is NULL");
    espalier_status status = handle_run(detector, detect, &(Detecting){detector, image});
    *found = status ? &no_detections : &detector->found;
    return status;
}
