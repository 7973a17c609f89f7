#include "data/video/camera.h"

#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char *codec_of(unsigned pixel_format) {
    if (pixel_format == V4L2_PIX_FMT_MJPEG || pixel_format == V4L2_PIX_FMT_JPEG)
        return "mjpeg";
    return pixel_format == V4L2_PIX_FMT_H264 ? "h264" : NULL;
}

bool camera_read_settings(const char *path, CameraSettings *settings, Error *error) {
    struct v4l2_format format = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE};
    struct v4l2_streamparm timing = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE};
    int camera = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (camera >= 0) {
        ioctl(camera, VIDIOC_G_FMT, &format);
        ioctl(camera, VIDIOC_G_PARM, &timing);
        close(camera);
    }
    *settings = (CameraSettings){.arguments = {"-f", "v4l2"}};
    const char **next = settings->arguments + 2, *codec = codec_of(format.fmt.pix.pixelformat);
    if (codec) {
        *next++ = "-input_format";
        *next++ = codec;
    }
    struct v4l2_fract period = timing.parm.capture.timeperframe;
    if (timing.parm.capture.capability & V4L2_CAP_TIMEPERFRAME && period.numerator && period.denominator) {
        snprintf(settings->rate, sizeof settings->rate, "%u/%u", period.denominator, period.numerator);
        *next++ = "-framerate";
        *next = settings->rate;
    }
    return format.fmt.pix.pixelformat != V4L2_PIX_FMT_Z16 ||
           FAIL(error, "gives depth, not colour; 'v4l2-ctl --list-devices' shows the camera's other devices");
}
