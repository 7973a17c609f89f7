// A pinhole camera without distortion. Its frame has x to the right, y down and z along the optical axis.
#pragma once
#include <math.h>
#include <stdbool.h>

// In pixels, as OpenCV, ROS and librealsense give them: the centre of the top left pixel is (0, 0). A Box counts from
// that pixel's corner instead, so its coordinates are half a pixel larger.
typedef struct {
    float fx, fy, cx, cy;
} Intrinsics;

// A lens's axis is within a few hundredths of the middle. A RealSense's 640 and 848 wide modes are 0.12 apart.
static inline bool intrinsics_suit(const Intrinsics *camera, int width, int height) {
    const float most_offset = 0.08F;
    return fabsf(camera->cx / (float)width - 0.5F) <= most_offset &&
           fabsf(camera->cy / (float)height - 0.5F) <= most_offset;
}

// The ray through a point in a Box's coordinates is (ray_x, ray_y, 1).
static inline float intrinsics_ray_x(const Intrinsics *camera, float x) {
    return (x - 0.5F - camera->cx) / camera->fx;
}

static inline float intrinsics_ray_y(const Intrinsics *camera, float y) {
    return (y - 0.5F - camera->cy) / camera->fy;
}
