#include "infer/route.h"

#include "infer/route_rows.h"

#include <math.h>
#include <stddef.h>

#define LONGEST_GAP 1.0     // seconds between frames that are still smoothed together
#define MOST_PITCH_ERROR 6  // degrees between the given pitch and the one that the rows show
#define STATURE 1.7F        // metres, of a person
#define USUAL_ROW_SPACING 4 // metres; it stands in for the camera's height

RouteOptions route_defaults(void) {
    return (RouteOptions){.fit = FIT_FEET,
                          .trunk_confidence = 0.25F,
                          .obstacle_confidence = 0.1F,
                          .margin = 0.2F,
                          .smoothing = 0.15F,
                          .hold = 0.5F,
                          .pitch = NAN};
}

const char *route_status_name(RouteStatus status) {
    return status == ROUTE_OK ? "ok" : status == ROUTE_BLOCKED ? "blocked" : "no_route";
}

static bool is_calibrated(const RouteOptions *options) {
    return options->intrinsics.fx > 0 && options->intrinsics.fy > 0;
}

// Grass or a crate may hide someone's legs, and the box would then put them too far away and too far aside. From a low
// camera, the head tells how far below the horizon the feet must be.
static float down_from_head(const RouteOptions *options, const Corridor *corridor, float top) {
    float height =
        options->camera_height > 0 ? options->camera_height : USUAL_ROW_SPACING / (corridor->right - corridor->left);
    return height < 0.7F * STATURE ? (corridor->y - top) * height / (STATURE - height) : 0;
}

// Without a corridor, every obstacle blocks. Each test is written so that doubt, or a box that is not a number, does.
static bool blocks(const RouteOptions *options, const RouteFrame *frame, int index, const Corridor *corridor) {
    const Detection *item = &frame->detections[index];
    if (frame->roles[item->class_index] != ROLE_OBSTACLE || item->score < options->obstacle_confidence)
        return false;
    Box box = item->box;
    float edge = 0.02F * (float)frame->height;
    if (!corridor || !(box.top > edge && box.bottom < (float)frame->height - edge && box.bottom > corridor->y))
        return true;
    // A detector's error in the lower edge counts against the route.
    float down =
        fmaxf(box.bottom - corridor->y + 0.02F * (box.bottom - box.top), down_from_head(options, corridor, box.top));
    float margin = options->margin * (corridor->right - corridor->left);
    return !(box.right < corridor->x + (corridor->left - margin) * down ||
             box.left > corridor->x + (corridor->right + margin) * down);
}

// Fills in the corridor, the end point and the counts. Returns NULL, or why it cannot.
static const char *see_route(const RouteOptions *options, const RouteFrame *frame, Route *route) {
    Feet feet;
    feet_collect(options, frame, &feet);
    Rows rows;
    const char *reason = rows_find(&feet, &rows);
    if (reason)
        return reason;
    float x = rows.corridor.x, y = rows.corridor.y, pitch = atanf((feet.lens.cy - y) / feet.lens.fy) / DEGREE;
    if (is_calibrated(options) && fabsf(pitch - options->pitch) > MOST_PITCH_ERROR)
        return "the rows do not meet at the horizon of the given pitch";
    if (options->fit == FIT_CENTRES &&
        !(corridor_cross_centres(&feet, &rows.corridor, &x, &y) && x > 0 && x < (float)frame->width))
        return "the lines through the centres do not cross ahead";
    route->corridor = rows.corridor;
    route->end_x = x;
    route->end_y = y;
    route->left_trunks = rows.trunks[0];
    route->right_trunks = rows.trunks[1];
    return NULL;
}

static void pull(float *value, float earlier, float share) {
    *value += share * (earlier - *value);
}

// A change too large to be noise is a turn or a jolt, and is followed at once.
static void smooth(Route *route, const RouteState *state, const Lens *lens, float share) {
    const Corridor *earlier = &state->corridor;
    Corridor *corridor = &route->corridor;
    float slopes_moved = fmaxf(fabsf(corridor->left - earlier->left), fabsf(corridor->right - earlier->right));
    if (hypotf(corridor->x - earlier->x, corridor->y - earlier->y) > 2 * DEGREE * lens->fx ||
        slopes_moved > 0.1F * (corridor->right - corridor->left))
        return;
    pull(&route->end_x, state->end_x, share);
    pull(&route->end_y, state->end_y, share);
    pull(&corridor->x, earlier->x, share);
    pull(&corridor->y, earlier->y, share);
    pull(&corridor->left, earlier->left, share);
    pull(&corridor->right, earlier->right, share);
}

// The pitch is the one that the rows show, because a robot nods and the ground slopes.
static void measure(Route *route, const Lens *lens, float camera_height) {
    const Corridor *corridor = &route->corridor;
    float cos_pitch = cosf(atanf((lens->cy - corridor->y) / lens->fy));
    route->heading = atanf((lens->cx - route->end_x) / lens->fx * cos_pitch) / DEGREE;
    if (!(camera_height > 0))
        return;
    float cos_yaw = cosf(atanf((lens->cx - corridor->x) / lens->fx * cos_pitch));
    float metres = camera_height * cos_yaw / cos_pitch * lens->fy / lens->fx; // across the rows, for a slope of 1
    route->offset = metres * (slope_under_camera(lens, corridor) - (corridor->left + corridor->right) / 2);
    route->width = metres * (corridor->right - corridor->left);
}

// Against the frame's own corridor too, so that smoothing can add a stop but never delay one.
static int count_blockers(const RouteOptions *options, const RouteFrame *frame, const Corridor *seen,
                          const Corridor *smoothed) {
    int count = 0;
    for (int i = 0; i < frame->count; i++)
        count += blocks(options, frame, i, seen) || (seen && blocks(options, frame, i, smoothed));
    return count;
}

Route route_find(const RouteOptions *options, RouteState *state, const RouteFrame *frame) {
    Route route = {.end_x = NAN, .end_y = NAN, .heading = NAN, .offset = NAN, .width = NAN};
    route.reason = frame->missing_under > options->obstacle_confidence
                       ? "so many detections that an obstacle may have been left out"
                       : see_route(options, frame, &route);
    route.found = !route.reason;
    route.status = route.found ? ROUTE_OK : ROUTE_NONE;

    double elapsed = frame->time - state->time;
    bool follows = frame->timed && state->timed;
    bool same_view = frame->width == state->width && frame->height == state->height;
    Lens lens = lens_of(options, frame);
    Corridor seen = route.corridor;
    if (route.found && state->found && follows && same_view && elapsed > 0 && elapsed <= LONGEST_GAP &&
        options->smoothing > 0)
        smooth(&route, state, &lens, (float)exp(-elapsed / options->smoothing));
    if (route.found && is_calibrated(options))
        measure(&route, &lens, options->camera_height);

    // A detector misses someone now and then, and one such frame must not say "go".
    route.blockers = count_blockers(options, frame, route.found ? &seen : NULL, &route.corridor);
    // A clock that is set back takes the time of the last sight with it.
    double blocked_time = route.blockers ? frame->time : state->blocked_time + fmin(elapsed, 0);
    bool held = follows && state->blocked && frame->time - blocked_time < options->hold;
    if (route.blockers || held) {
        route.status = ROUTE_BLOCKED;
        route.reason = !route.blockers ? "an obstacle was in the way a moment ago"
                       : route.found   ? "an obstacle is in or near the corridor"
                                       : "an obstacle is in view, and no corridor is known";
    }
    *state = (RouteState){.timed = frame->timed,
                          .found = route.found,
                          .blocked = route.status == ROUTE_BLOCKED,
                          .width = frame->width,
                          .height = frame->height,
                          .time = frame->time,
                          .blocked_time = blocked_time,
                          .end_x = route.end_x,
                          .end_y = route.end_y,
                          .corridor = route.corridor};
    return route;
}
