#include "jobs/route/picture.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/draw_route.h"

#include <math.h>

char *route_describe_pose(const Route *route) {
    if (isnan(route->heading))
        return text_copy("");
    const char *turn = route->heading < 0 ? "left" : "right", *side = route->offset < 0 ? "left" : "right";
    if (isnan(route->offset))
        return text_format(", heading %.1f° %s", fabsf(route->heading), turn);
    return text_format(", heading %.1f° %s, offset %.2f m %s", fabsf(route->heading), turn, fabsf(route->offset), side);
}

// The caller frees them.
static Detection *select_role(const RouteFrame *frame, RouteRole role, float confidence, int *count) {
    Detection *selected = NEW(Detection, frame->count);
    for (const Detection *item = frame->detections; item < frame->detections + frame->count; item++)
        if (frame->roles[item->class_index] == role && item->score >= confidence)
            selected[(*count)++] = *item;
    return selected;
}

void route_draw(Image *picture, const Route *route, const RouteOptions *options, const RouteFrame *frame,
                char *const *class_names) {
    static const Signal SIGNALS[] = {[ROUTE_OK] = SIGNAL_GO, [ROUTE_BLOCKED] = SIGNAL_STOP, [ROUTE_NONE] = SIGNAL_LOST};
    char *pose = route_describe_pose(route);
    char *caption = route->status == ROUTE_NONE ? text_format("no route: %s", route->reason)
                                                : text_format("%s%s", route_status_name(route->status), pose);
    RouteSketch sketch = {.signal = SIGNALS[route->status],
                          .caption = caption,
                          .class_names = class_names,
                          .found = route->found,
                          .x = route->corridor.x,
                          .y = route->corridor.y,
                          .left = route->corridor.left,
                          .right = route->corridor.right,
                          .end_x = route->end_x,
                          .end_y = route->end_y};
    Detection *trunks = select_role(frame, ROLE_TRUNK, options->trunk_confidence, &sketch.trunk_count);
    Detection *obstacles = select_role(frame, ROLE_OBSTACLE, options->obstacle_confidence, &sketch.obstacle_count);
    sketch.trunks = trunks;
    sketch.obstacles = obstacles;
    draw_route(picture, &sketch);
    free(obstacles);
    free(trunks);
    free(caption);
    free(pose);
}
