// A camera's intrinsics as --intrinsics gives them: FX,FY,CX,CY, or a JSON file that holds them.
#pragma once
#include "base/error.h"
#include "base/intrinsics.h"

typedef struct {
    const char *given; // the caller's, or NULL; the rest starts as zero
    bool is_file;
    Intrinsics intrinsics;
    int width, height; // of the pictures that they describe; 0 unless a file says
} PhotoCamera;

// This and the next pass if none were given.
bool photo_camera_read(PhotoCamera *camera, Error *error);

// Fails, naming `source`, if the intrinsics are plainly for pictures of another size.
bool photo_camera_check_size(const PhotoCamera *camera, const char *source, int width, int height, Error *error);
