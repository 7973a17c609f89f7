// One run of `ffmpeg`, and what it complains of.
#pragma once
#include "base/error.h"

#include <sys/types.h>

// With FFMPEG_DECODES it is killed when we die, however that happens. With FFMPEG_ENCODES it ends only when its input
// does, so that its file is always completed.
typedef enum { FFMPEG_DECODES, FFMPEG_ENCODES } FfmpegRole;

typedef struct {
    FfmpegRole role;
    pid_t id;                      // 0 once it has ended
    int input, output, notes, log; // our ends of its descriptors 0, 1, 3 and 2; none of them blocks
    char line[1024];
    size_t line_length;
    char complaint[400]; // the first sign of a fault, or empty; it holds no stream's address
} Ffmpeg;

// `groups` are lists of arguments; each list, and the list of them, ends with NULL. After a failure there is nothing
// to end.
bool ffmpeg_start(Ffmpeg *ffmpeg, FfmpegRole role, const char *const *const *groups, Error *error);
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

// The output option that keeps each frame at its own time; its value is "passthrough".
const char *ffmpeg_timing_option(void);

// Waits a tenth of a second at most for `input`, `output` or `notes` to be ready, and reads the log meanwhile.
void ffmpeg_await(Ffmpeg *ffmpeg, int descriptor);

// Waits for it to end. False if it failed, and then there is a complaint. Both may be called again.
bool ffmpeg_end(Ffmpeg *ffmpeg);
void ffmpeg_kill(Ffmpeg *ffmpeg);
