#include "cli/route_report.h"

#include "base/escape.h"
#include "base/memory.h"
#include "cli/options.h"
#include "jobs/route/picture.h"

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
                                           json_measure(route->heading), "offset_m", json_measure(route->offset),
                                           "row_spacing_m", json_measure(route->width), "corridor", rows, "blockers",
                                           route->blockers));
    return line;
}

void route_print(const json_t *line, const Route *route) {
    const char *file = json_string_value(json_object_get(line, "file"));
    json_t *time = json_object_get(line, "time");
    char *name = escape_plain(file ? file : "-"), *pose = route_describe_pose(route);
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
