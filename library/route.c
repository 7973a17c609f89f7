#include "library/handle.h"

#include <math.h>

static espalier_route_options default_options(void) {
    RouteOptions options = route_defaults();
    return (espalier_route_options){.trunk_confidence = options.trunk_confidence,
                                    .obstacle_confidence = options.obstacle_confidence,
                                    .margin = options.margin,
                                    .smoothing = options.smoothing,
                                    .hold = options.hold,
                                    .pitch = options.pitch};
}

void espalier_default_route_options(espalier_route_options *options, size_t struct_size) {
    espalier_route_options defaults = default_options();
    options_give(options, struct_size, &defaults, sizeof defaults);
}

static espalier_status take_options(const espalier_route_options *given, RouteOptions *options) {
    const espalier_intrinsics *lens = &given->intrinsics;
    bool has_lens = lens->fx != 0 || lens->fy != 0 || lens->cx != 0 || lens->cy != 0;
    *options = route_defaults();
    if (check_range("fit", given->fit, 0, ESPALIER_FIT_CENTRES) ||
        check_range("trunk_confidence", given->trunk_confidence, 0, 1) ||
        check_range("obstacle_confidence", given->obstacle_confidence, 0.01F, MOST_OBSTACLE_CONFIDENCE) ||
        check_range("margin", given->margin, 0, 10) || check_range("smoothing", given->smoothing, 0, 2) ||
        check_range("hold", given->hold, 0, 60) ||
        check_range("camera_height, in metres,", given->camera_height, 0, 20) ||
        (!isnan(given->pitch) && check_range("pitch, in degrees,", given->pitch, -60, 60)) ||
        (has_lens && take_intrinsics(lens, &options->intrinsics)))
        return ESPALIER_ERROR_ARGUMENT;
    if (!has_lens && (given->camera_height > 0 || !isnan(given->pitch)))
        return REFUSE("camera_height and pitch need the intrinsics too");
    options->fit = given->fit == ESPALIER_FIT_CENTRES ? FIT_CENTRES : FIT_FEET;
    options->trunk_confidence = given->trunk_confidence;
    options->obstacle_confidence = given->obstacle_confidence;
    options->margin = given->margin;
    options->smoothing = given->smoothing;
    options->hold = given->hold;
    options->camera_height = given->camera_height;
    options->pitch = given->pitch;
    return ESPALIER_OK;
}

typedef struct {
    espalier_detector *detector;
    const espalier_route_options *options;
    const espalier_image *image;
    double time;
} Routing;

static espalier_status start(void *context) {
    const Routing *call = context;
    espalier_detector *detector = call->detector;
    espalier_route_options options = default_options();
    detector->routing = ROUTING_REFUSED;
    detector->route_state = (RouteState){0};
    if (options_take(&options, sizeof options, call->options) || take_options(&options, &detector->route_options) ||
        !route_roles(detector->model->class_names, espalier_class_count(detector), options.trunks, options.obstacles,
                     options.blind, detector->roles, scope_error()))
        return ESPALIER_ERROR_ARGUMENT;
    detector->routing = ROUTING_STARTED;
    return ESPALIER_OK;
}

espalier_status espalier_start_route(espalier_detector *detector, const espalier_route_options *options) {
    return handle_run(detector, start, &(Routing){.detector = detector, .options = options});
}

static espalier_route public_route(const Route *route, const espalier_detections *found) {
    static const espalier_route_status statuses[] = {
        [ROUTE_NONE] = ESPALIER_ROUTE_NONE, [ROUTE_BLOCKED] = ESPALIER_ROUTE_BLOCKED, [ROUTE_OK] = ESPALIER_ROUTE_OK};
    return (espalier_route){.status = statuses[route->status],
                            .blockers = route->blockers,
                            .reason = route->reason ? route->reason : "",
                            .detections = found,
                            .found = route->found,
                            .left_trunks = route->left_trunks,
                            .right_trunks = route->right_trunks,
                            .end_x = route->end_x,
                            .end_y = route->end_y,
                            .corridor_x = route->corridor.x,
                            .corridor_y = route->corridor.y,
                            .left_slope = route->corridor.left,
                            .right_slope = route->corridor.right,
                            .heading = route->heading,
                            .offset = route->offset,
                            .width = route->width};
}

static espalier_status find(void *context) {
    const Routing *call = context;
    espalier_detector *detector = call->detector;
    if (detector->routing == ROUTING_UNSET && start(context)) {
        detector->routing = ROUTING_UNSET;
        return ESPALIER_ERROR_ARGUMENT;
    }
    // The defaults may ignore the very obstacles that the refused options named.
    if (detector->routing == ROUTING_REFUSED)
        return REFUSE("there is no route until espalier_start_route succeeds; its last call failed");
    if (isinf(call->time))
        return REFUSE("the frame's time is infinite; give seconds, or NaN for a still photo");
    const RouteOptions *options = &detector->route_options;
    Detections found;
    espalier_status status =
        handle_detect(detector, call->image, LESSER(options->trunk_confidence, options->obstacle_confidence), &found);
    if (status)
        return status;
    const Intrinsics *lens = &options->intrinsics;
    if (lens->fx > 0 && !intrinsics_suit(lens, call->image->width, call->image->height))
        return REFUSE("the image is %d x %d, but the intrinsics have their centre at %g, %g; give those of this size",
                      call->image->width, call->image->height, lens->cx, lens->cy);
    RouteFrame frame = {.detections = found.items,
                        .count = found.count,
                        .roles = detector->roles,
                        .width = call->image->width,
                        .height = call->image->height,
                        .timed = !isnan(call->time),
                        .time = call->time,
                        .missing_under = detections_missing_under(found, &detector->options.settings)};
    Route route = route_find(options, &detector->route_state, &frame);
    detector->route = public_route(&route, &detector->found);
    return ESPALIER_OK;
}

espalier_status espalier_find_route(espalier_detector *detector, const espalier_image *image, double time,
                                    const espalier_route **route) {
    static const espalier_route failed = {.status = ESPALIER_ROUTE_NONE,
                                          .reason = "the call failed",
                                          .detections = &no_detections,
                                          .end_x = NAN,
                                          .end_y = NAN,
                                          .corridor_x = NAN,
                                          .corridor_y = NAN,
                                          .left_slope = NAN,
                                          .right_slope = NAN,
                                          .heading = NAN,
                                          .offset = NAN,
                                          .width = NAN};
    if (!route)
        return REFUSE("espalier_find_route: the place for the route is NULL");
    espalier_status status = handle_run(detector, find, &(Routing){detector, NULL, image, time});
    *route = status ? &failed : &detector->route;
    return status;
}
