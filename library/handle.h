// What an espalier_detector holds, and what the calls on one share.
#pragma once
#include "base/memory.h"
#include "infer/gradcam.h"
#include "infer/route.h"
#include "library/scope.h"

#include <stdatomic.h>

// All that frames build up. It is on one ledger, so running out of memory returns it to {0}.
typedef struct {
    Ledger ledger;
    Photo photo;
    Detector *detector;
    float confidence; // the detector's: a route may need less than the options say
    Explainer *explainer;
    char layer[NAME_SIZE]; // the explainer's, or empty
} Work;

struct espalier_detector {
    Scope scope;
    atomic_flag busy;
    Model *model;
    Device *device;
    DetectorOptions options;
    Work work;

    espalier_detection *items; // these two have room for the most detections
    bool *chosen;
    espalier_detections found;

    enum { ROUTING_UNSET, ROUTING_STARTED, ROUTING_REFUSED } routing;
    RouteRole *roles; // one for each class
    RouteOptions route_options;
    RouteState route_state;
    espalier_route route;
};

// Runs the task in the detector's scope, unless the detector is NULL or in use.
espalier_status handle_run(espalier_detector *detector, espalier_status (*task)(void *context), void *context);

// For tasks. Both check the image and scale it into the work's photo; the second also fills `found`, and the detector's
// public copy of it, with what scores more than `confidence`.
espalier_status handle_look(espalier_detector *detector, const espalier_image *image);
espalier_status handle_detect(espalier_detector *detector, const espalier_image *image, float confidence,
                              Detections *found);

extern const espalier_detections no_detections;

// These take NaN as a fault.
espalier_status check_range(const char *name, double value, double least, double most);
espalier_status check_stride(const char *name, size_t *stride, size_t row_bytes); // 0 becomes the row's length
espalier_status take_intrinsics(const espalier_intrinsics *given, Intrinsics *intrinsics);

static inline Box box_of_detection(const espalier_detection *detection) {
    return (Box){detection->left, detection->top, detection->right, detection->bottom};
}
