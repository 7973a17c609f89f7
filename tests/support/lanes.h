// True boxes of the trunks and people in an orchard, projected from a known pose without rendering.
#pragma once
#include "base/random.h"
#include "data/synth/camera.h"
#include "infer/route.h"

enum { LANE_TRUNK, LANE_PERSON, LANE_WIDTH = 640, LANE_HEIGHT = 480, LANE_BOXES = 400 };

// Starts as zero, but for the pose.
typedef struct {
    Pose pose;
    Detection boxes[LANE_BOXES];
    int count;
} Lane;

// The box of an upright cylinder from `bottom` to `top` metres above the ground, as far as it is in the picture.
void lane_add(Lane *lane, int class_index, float x, float z, float radius, float bottom, float top);

// Exact and equal trunks, 2.5 m apart from 1 m ahead to `length`.
void lane_add_row(Lane *lane, float x, float length);

// Four such rows, 4 m apart and 20 m long, from 0.5 m above the ground.
Lane lane_plain(float yaw_degrees, float offset);

// A pose and four rows from the ranges of `synth`. A tenth of the trunks is missed, and there are two stray boxes.
Lane lane_random(Random *random);

void lane_add_stray(Lane *lane, Random *random);

RouteFrame lane_frame(const Lane *lane);     // a still, which borrows the boxes
RouteOptions lane_options(const Lane *lane); // the defaults, with the true camera
