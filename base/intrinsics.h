// A pinhole camera without distortion. Its frame has x to the right, y down and z along the optical axis.
#pragma once

// In pixels, as OpenCV, ROS and librealsense give them: the centre of the top left pixel is (0, 0). A Box counts from
// that pixel's corner instead, so its coordinates are half a pixel larger.
typedef struct {
    float fx, fy, cx, cy;
} Intrinsics;

// The ray through a point in a Box's coordinates is (ray_x, ray_y, 1).
static inline float intrinsics_ray_x(const Intrinsics *camera, float x) {
    return (x - 0.5F - camera->cx) / camera->fx;
}

static inline float intrinsics_ray_y(const Intrinsics *camera, float y) {
    return (y - 0.5F - camera->cy) / camera->fy;
}
