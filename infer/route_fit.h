// How well trunks' feet stand on a corridor's rows, and the corridor on which they stand best. Private to the route.
#pragma once
#include "infer/route.h"

#define DEGREE ((float)M_PI / 180)

enum { MOST_FEET = 48 };

// The intrinsics in a Box's coordinates, or a common lens where they are unknown.
typedef struct {
    float fx, fy, cx, cy;
    float pixel; // the least error of a box's edge
} Lens;

Lens lens_of(const RouteOptions *options, const RouteFrame *frame);

typedef struct {
    float x, y; // the middle of the box's lower edge
    float width, height;
    float radius;                 // over the distance
    float x_variance, y_variance; // of a detector's errors
} Foot;

typedef struct {
    Lens lens;
    Foot items[MOST_FEET]; // nearest first
    int count;
} Feet;

// The nearest trunks whose feet are in the picture, each once.
void feet_collect(const RouteOptions *options, const RouteFrame *frame, Feet *feet);

// The corridor's rows are 0 and 1, and the next ones -1 and 2.
typedef struct {
    float down;           // from the horizon to the trunk's axis on the ground; 0 at or above the horizon
    float place;          // across the rows, in their numbers
    int row;              // the nearest
    float miss, variance; // from that row, along x
    float weight;         // from 1 on the row to 0 too far from it
    float size;           // the logarithm of the trunk's height over the median of rows 0 and 1, at the same distance
} Standing;

// Fills one for each foot.
void feet_stand(const Feet *feet, const Corridor *corridor, Standing *standings);

static inline bool stands_beside_corridor(const Standing *standing) {
    return standing->weight > 0 && (standing->row == 0 || standing->row == 1);
}

// Moves the corridor to where the feet near its rows fit best. Returns the standard error of its x, or INFINITY if they
// do not settle it.
float corridor_refine(const Feet *feet, Corridor *corridor);

// Where the least-squares lines through the box centres of the corridor's two rows cross. False if they do not.
bool corridor_cross_centres(const Feet *feet, const Corridor *corridor, float *x, float *y);
