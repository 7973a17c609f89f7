// A pinhole camera without roll, in a world where x points right, y up and z along the rows, in metres. The ground
// is y = 0, the middle of the lane is x = 0 and the camera stands at z = 0.
#pragma once
#include "data/synth/vector.h"

typedef struct {
    float offset, height; // its x and y
    float yaw, pitch;     // radians, positive to the right and downwards
    float focal_length;   // in image widths
} Pose;

// A pose as seen on an image whose first pixel spans (0, 0) to (1, 1).
typedef struct {
    Vector position, right, down, forward;
    float focal_length, centre_x, centre_y; // pixels
} Camera;

static inline Camera camera_of(Pose pose, int width, int height) {
    float sin_yaw = sinf(pose.yaw), cos_yaw = cosf(pose.yaw), sin_pitch = sinf(pose.pitch),
          cos_pitch = cosf(pose.pitch);
    return (Camera){.position = {pose.offset, pose.height, 0},
                    .right = {cos_yaw, 0, -sin_yaw},
                    .down = {-sin_yaw * sin_pitch, -cos_pitch, -cos_yaw * sin_pitch},
                    .forward = {sin_yaw * cos_pitch, -sin_pitch, cos_yaw * cos_pitch},
                    .focal_length = pose.focal_length * (float)width,
                    .centre_x = (float)width / 2,
                    .centre_y = (float)height / 2};
}

// A point's pixel coordinates, and its depth as z.
static inline Vector camera_project(const Camera *camera, Vector point) {
    Vector ray = vector_step(point, camera->position, -1);
    float depth = vector_dot(ray, camera->forward), scale = camera->focal_length / depth;
    return (Vector){camera->centre_x + scale * vector_dot(ray, camera->right),
                    camera->centre_y + scale * vector_dot(ray, camera->down), depth};
}

// The step from the camera that adds one to the depth, through a place on the image.
static inline Vector camera_ray(const Camera *camera, float x, float y) {
    Vector ray = vector_step(camera->forward, camera->right, (x - camera->centre_x) / camera->focal_length);
    return vector_step(ray, camera->down, (y - camera->centre_y) / camera->focal_length);
}
