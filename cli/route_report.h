// A route as results on stdout.
#pragma once
#include "infer/route.h"

#include <jansson.h>

// `source` is the frame's line from `detect`, of which the fields that name the frame are kept.
json_t *route_json(json_t *source, const Route *route);

// The same for people, from the result of route_json.
void route_print(const json_t *line, const Route *route);
