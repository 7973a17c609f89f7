#include "cli/route_report.h"

#include "base/escape.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/draw_route.h"

#include <math.h>
#include <stdio.h>

static json_t *measure_json(float value) {
    return isnan(value) ? json_null() : json_real(value);
}

json_t *route_json(json_t *source, const Route *route) {
    static const char *const KEPT[] = {"file", "frame", "time", "dropped", "width", "height"};
    json_t *line = json_object();
    for (int i = 0; i < COUNT_OF(KEPT); i++)
        if (json_object_get(source, KEPT[i]))
            json_object_set(line, KEPT[i], json_object_get(source, KEPT[i]));
    const Corridor *corridor = &route->corridor;
    json_t *end = route->found ? json_pack("[ff]", route->end_x, route->end_y) : NULL;
    json_t *rows = route->found
                       ? json_pack("{s[ff] s[ff] s[ii]}", "apex", corridor->x, corridor->y, "slopes", corridor->left,
                                   corridor->right, "trunks", route->left_trunks, route->right_trunks)
                       : NULL;
    json_object_update_new(line, json_pack("{ss ss? so? so so so so? si}", "status", route_status_name(route->status),
                                           "reason", route->reason, "end_point", end, "heading_degrees",
                                           measure_json(route->heading), "offset_m", measure_json(route->offset),
                                           "row_spacing_m", measure_json(route->width), "corridor", rows, "blockers",
                                           route->blockers));
    return line;
}

// Such as ", heading 3.1° right, offset 0.20 m left". The caller frees it.
static char *describe_pose(const Route *route) {
    if (isnan(route->heading))
        return text_copy("");
    const char *turn = route->heading < 0 ? "left" : "right", *side = route->offset < 0 ? "left" : "right";
    if (isnan(route->offset))
        return text_format(", heading %.1f° %s", fabsf(route->heading), turn);
    return text_format(", heading %.1f° %s, offset %.2f m %s", fabsf(route->heading), turn, fabsf(route->offset), side);
}

void route_print(const json_t *line, const Route *route) {
    const char *file = json_string_value(json_object_get(line, "file"));
    json_t *time = json_object_get(line, "time");
    char *name = escape_plain(file ? file : "-"), *pose = describe_pose(route);
    fputs(name, stdout);
    if (json_is_number(time))
        printf(" at %.3f s", json_number_value(time));
    printf(": %s", route_status_name(route->status));
    if (route->reason)
        printf(" (%s)", route->reason);
    if (route->found)
        printf(", end point (%.0f, %.0f)%s", route->end_x, route->end_y, pose);
    putchar('\n');
    free(pose);
    free(name);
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
    char *pose = describe_pose(route);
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
