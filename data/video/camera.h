// What a V4L2 camera is set to. ffmpeg keeps only the size by itself: it prefers uncompressed pixels, at which a USB
// camera is often several times slower, and in setting them it makes the driver forget the rate.
#pragma once
#include "base/error.h"

typedef struct {
    const char *arguments[7]; // ffmpeg's input options, ending with NULL; they point into this structure
    char rate[24];
} CameraSettings;

// What the camera does not tell is left to ffmpeg. Fails for a depth camera.
bool camera_read_settings(const char *path, CameraSettings *settings, Error *error);
