#include "tests/support/footage.h"

#include "base/files.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"
#include "tests/support/spots.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

const Box FOOTAGE_RED_SPOT = {32, 16, 48, 32};

static void run(const char *const *const *groups) {
    Ffmpeg ffmpeg;
    Error error;
    if (!ffmpeg_start(&ffmpeg, FFMPEG_ENCODES, groups, &error))
        fail_msg("%s", error.message);
    if (!ffmpeg_end(&ffmpeg))
        fail_msg("ffmpeg: %s", ffmpeg.complaint);
}

void footage_run_ffmpeg(const char *const *arguments) {
    run((const char *const *[]){arguments, NULL});
}

const char *footage_make(const char *name, int frames, const char *const *options) {
    const char *picture = scratch_path("footage.png"), *path = scratch_text(name, "");
    if (!file_exists(picture))
        spots_write(picture, FOOTAGE_WIDTH, FOOTAGE_HEIGHT, &(Detection){FOOTAGE_RED_SPOT, 0, SPOT_RED}, 1);
    char count[16];
    snprintf(count, sizeof count, "%d", frames);
    run((const char *const *[]){WORDS("-loop", "1", "-framerate", "50", "-i", picture, "-frames:v", count,
                                      ffmpeg_timing_option(), "passthrough"),
                                options, WORDS("-y", path), NULL});
    return path;
}

const char *footage_model(void) {
    const char *path = scratch_path("spots.safetensors");
    if (!file_exists(path)) {
        Error error;
        Model *model = spots_model();
        assert_true(model_write(model, path, &error));
        model_free(model);
    }
    return path;
}
