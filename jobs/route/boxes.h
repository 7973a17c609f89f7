// Reads the JSON lines of `detect`, each as soon as it is whole.
#pragma once
#include "infer/route.h"

#include <jansson.h>
#include <stdio.h>

typedef struct {
    // The caller's, as for route_roles; the rest starts as zero.
    const char *trunks, *obstacles;
    bool blind;
    float obstacle_confidence;

    const char *name;
    FILE *file;
    long line;      // that is being read
    size_t size;    // of the record so far
    json_t *warned; // the set of ignored classes

    // The last record. It has been checked, and the frame's detections have their roles as classes.
    json_t *record;
    bool first; // of its source
    RouteFrame frame;
    Detection *detections;
} BoxReader;

bool boxes_open(BoxReader *reader, const char *path, Error *error); // "-" is stdin
void boxes_close(BoxReader *reader);                                // also after a failure

// At the end of the input it succeeds and leaves no record.
bool boxes_next(BoxReader *reader, Error *error);
