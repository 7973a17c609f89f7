// V4L2 cameras. This program plays the driver, and a stand-in for ffmpeg complains of its own arguments.
#include "data/video.h"
#include "tests/support/scratch.h"

#include <fcntl.h>
#include <linux/videodev2.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cmocka.h>

#define CAMERA "/dev/null" // like a camera, a character device of size 0

static unsigned pixel_format;
static struct v4l2_captureparm timing;

int driver(int descriptor, unsigned long request, void *answer) __asm__("ioctl");
int driver(int descriptor, unsigned long request, void *answer) {
    (void)descriptor;
    if (request == VIDIOC_G_FMT)
        ((struct v4l2_format *)answer)->fmt.pix.pixelformat = pixel_format;
    else if (request == VIDIOC_G_PARM)
        ((struct v4l2_streamparm *)answer)->parm.capture = timing;
    else
        return -1;
    return 0;
}

int device_status(const char *path, struct stat *status) __asm__("stat");
int device_status(const char *path, struct stat *status) {
    int result = fstatat(AT_FDCWD, path, status, 0);
    if (strcmp(path, CAMERA) == 0)
        status->st_rdev = makedev(81, 0);
    return result;
}

static void expect_message(const char *part) {
    assert_int_equal(chmod(scratch_text("bin/ffmpeg", "#!/bin/sh\necho \"[error] $*\" >&2; exit 1\n"), 0700), 0);
    setenv("PATH", scratch_path("bin"), 1);
    Error error;
    VideoFrame *frame;
    VideoReader *reader = video_open(CAMERA, &(VideoOptions){.size = 64, .patience = 60}, &error);
    assert_false(reader && video_next(reader, &frame, &error));
    video_close(reader);
    assert_contains(error.message, part);
}

static void ffmpeg_is_asked_for_the_cameras_own_compression_and_rate(void **state) {
    (void)state;
    pixel_format = V4L2_PIX_FMT_MJPEG;
    timing = (struct v4l2_captureparm){.capability = V4L2_CAP_TIMEPERFRAME, .timeperframe = {2, 15}};
    expect_message("-f v4l2 -input_format mjpeg -framerate 15/2 -fpsprobesize");
    expect_message("-i " CAMERA " ");
    pixel_format = V4L2_PIX_FMT_YUYV;
    timing.capability = 0;
    expect_message("-f v4l2 -fpsprobesize");
}

static void a_depth_camera_is_refused(void **state) {
    (void)state;
    pixel_format = V4L2_PIX_FMT_Z16;
    expect_message(CAMERA ": gives depth, not colour");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ffmpeg_is_asked_for_the_cameras_own_compression_and_rate),
                                       cmocka_unit_test(a_depth_camera_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
