// The route between two rows of trees, from one picture's detections. Nothing here allocates, prints or keeps state
// of its own. Places are in a Box's pixels. docs/route.md explains the method.
#pragma once
#include "base/error.h"
#include "base/image.h"
#include "base/intrinsics.h"

typedef enum { ROLE_NONE, ROLE_TRUNK, ROLE_OBSTACLE } RouteRole;

// Without regard to ASCII case. `trunks` and `obstacles` are lists of names with commas between, or NULL. `trunks`
// replaces "trunk"; `obstacles` adds to "person" and "obstacle". A class that is both is an obstacle.
RouteRole route_role(const char *name, const char *trunks, const char *obstacles);

// Fills a role for each of a model's classes. Fails if a listed name is not among them, if none is a trunk, or if none
// is an obstacle and the caller has not accepted that with `blind`.
bool route_roles(char *const *names, int count, const char *trunks, const char *obstacles, bool blind, RouteRole *roles,
                 Error *error);

typedef enum { FIT_FEET, FIT_CENTRES } RouteFit;

#define MOST_OBSTACLE_CONFIDENCE 0.5 // a higher one would all but switch `blocked` off

typedef struct {
    RouteFit fit;
    float trunk_confidence, obstacle_confidence; // run the detector at the lesser of the two
    float margin;                                // an obstacle this near the corridor blocks it; in corridor widths
    float smoothing;                             // the time constant, in seconds; 0 for none
    float hold;                                  // seconds for which `blocked` outlasts the last sight of its cause

    Intrinsics intrinsics; // all zero if unknown; gives the heading
    float camera_height;   // metres above the ground, 0 if unknown; with intrinsics, gives the offset and the width
    float pitch;           // degrees, positive downwards, NAN if unknown; with intrinsics, checks the horizon
} RouteOptions;

// Feet, confidences of 0.25 and 0.1, a margin of 0.2, 0.15 s of smoothing, a hold of 0.5 s, and an unknown camera.
RouteOptions route_defaults(void);

typedef struct {
    const Detection *detections;
    int count;
    const RouteRole *roles; // for each class_index that occurs
    int width, height;
    bool timed;          // false for a still photo, which stands alone
    double time;         // seconds, from any start
    float missing_under; // the detector was full, and may have left out what scores under this; otherwise 0
} RouteFrame;

// The ground between two rows. They meet at (x, y); `down` pixels lower, they are at x + left * down and
// x + right * down.
typedef struct {
    float x, y, left, right;
} Corridor;

// Zero is not ROUTE_OK, so a result that was never filled does not say "go".
typedef enum { ROUTE_NONE, ROUTE_BLOCKED, ROUTE_OK } RouteStatus;

typedef struct {
    RouteStatus status;
    const char *reason; // a static phrase that says why the status is not ok; NULL if it is
    int blockers;       // obstacles of this frame that block; 0 while `blocked` is only held

    // The rest is NAN or 0 unless `found`. A blocked frame may have a route too.
    bool found;
    float end_x, end_y; // with FIT_FEET, the corridor's x and y
    Corridor corridor;  // always through the feet
    int left_trunks, right_trunks;
    float heading; // degrees by which the camera is turned to the right of the rows; NAN without intrinsics
    float offset;  // metres by which it stands to the right of the corridor's middle; NAN without a height too
    float width;   // metres between the rows; NAN likewise
} Route;

// What carries over from frame to frame. Start it as zero, and zero it again for a new source.
typedef struct {
    bool timed, found, blocked;
    int width, height;
    double time, blocked_time;
    float end_x, end_y;
    Corridor corridor;
} RouteState;

// Only timed frames in rising order are smoothed, and a route is only ever given for a frame that shows one itself.
Route route_find(const RouteOptions *options, RouteState *state, const RouteFrame *frame);

const char *route_status_name(RouteStatus status); // "ok", "blocked" or "no_route"
