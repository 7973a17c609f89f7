// Video files, cameras and streams, read and written by `ffmpeg` as a child process.
#pragma once
#include "base/error.h"
#include "base/image.h"

#include <stdatomic.h>

typedef enum { VIDEO_NONE, VIDEO_FILE, VIDEO_CAMERA, VIDEO_STREAM } VideoKind;

// A file is known by its extension. Every "scheme://..." that is no file counts as a stream, but only RTSP opens.
VideoKind video_kind(const char *source);

static inline bool video_is_live(VideoKind kind) {
    return kind == VIDEO_CAMERA || kind == VIDEO_STREAM;
}

// The caller frees both. Neither holds a stream's user or password.
char *video_shown_name(const char *source);
char *video_stem(const char *source); // for naming files after it

typedef struct {
    int width, height; // of the upright frame, in its own pixels
    int aspect[2];     // a pixel's width to its height
    double period;     // the nominal seconds from frame to frame
    bool live;
} VideoFormat;

typedef struct {
    VideoFormat format;
    Image scaled;   // with square pixels, and the long side that was asked for
    Image original; // without pixels unless it was asked for
    int64_t number; // from 0, counting dropped frames too
    double time;    // in seconds since the first frame
} VideoFrame;

typedef struct {
    int size;
    bool with_originals;
    // The caller keeps every core busy. A decoder beside it would hold up all of its threads at each barrier, so a
    // file is then decoded in bursts while the caller waits.
    bool shares_cores;
    double patience;         // the seconds that a live source may be silent; twice that before its first frame
    const atomic_bool *stop; // may be NULL; once it is set, the video ends as if it had no more frames
    int stretch_width, stretch_height; // unless 0, the scaled frames' sides, whatever their own shape
} VideoOptions;

typedef struct VideoReader VideoReader;

// A thread reads ahead in a file, and keeps only the newest frame of a live source.
VideoReader *video_open(const char *source, const VideoOptions *options, Error *error);
void video_close(VideoReader *reader);

// The frame is borrowed until the next call, and NULL at the end. A damaged file fails after its last frame, and a
// live source fails when it ends.
bool video_next(VideoReader *reader, VideoFrame **frame, Error *error);

typedef struct VideoWriter VideoWriter;

// H.264 in MP4, replacing the file. An odd side gains a black pixel. The process must ignore SIGPIPE.
VideoWriter *video_create(const char *path, const VideoFormat *format, Error *error);

// The picture has the format's size, and is shown from `time` on.
bool video_write(VideoWriter *writer, const Image *picture, double time, Error *error);

// Completes the file and frees the writer.
bool video_finish(VideoWriter *writer, Error *error);
