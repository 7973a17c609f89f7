// The --intrinsics option: FX,FY,CX,CY, or a JSON file that holds them.
#pragma once
#include "base/intrinsics.h"
#include "cli/options.h"

// Starts as zero.
typedef struct {
    const char *given; // NULL without the option

    // Set by camera_read.
    Intrinsics intrinsics;
    int width, height; // of the pictures that they describe; 0 unless a file says
} CameraOption;

void camera_option(Parser *parser, CameraOption *camera);

// After options_parse. Does nothing without the option.
bool camera_read(CameraOption *camera, Parser *parser, Error *error);

// Fails, naming `source`, if the intrinsics are plainly for pictures of another size. Passes without the option.
bool camera_check_size(const CameraOption *camera, const char *source, int width, int height, Error *error);
