// Videos for tests, made by ffmpeg from a picture of the spots that spots_model finds.
#pragma once
#include "data/video.h"
#include "data/video/process.h"

enum { FOOTAGE_WIDTH = 128, FOOTAGE_HEIGHT = 96 };
extern const Box FOOTAGE_RED_SPOT;

// A scratch file of `frames` frames, 50 a second unless the options, which are ffmpeg's, change that.
const char *footage_make(const char *name, int frames, const char *const *options);
void footage_run_ffmpeg(const char *const *arguments);

const char *footage_model(void); // the path of spots_model
