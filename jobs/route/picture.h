// A route, drawn on its photo.
#pragma once
#include "infer/route.h"

// Such as ", heading 3.1° right, offset 0.20 m left", or empty. The caller frees it.
char *route_describe_pose(const Route *route);

void route_draw(Image *picture, const Route *route, const RouteOptions *options, const RouteFrame *frame,
                char *const *class_names);
