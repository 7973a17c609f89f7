// The frames of one source, each in its turn, on the calling thread.
#pragma once
#include "data/video.h"
#include "data/video/process.h"

typedef struct {
    Ffmpeg ffmpeg;
    VideoOptions options;
    char *name;          // as it may be shown
    atomic_bool closing; // another thread may set it, to the same effect as the options' `stop`

    VideoFormat format;
    int scaled_width, scaled_height;
    Image stack; // the original above the scaled picture, as they arrive
    int64_t count, first_tick;
    double last_time;
    char notes[1024];
    size_t notes_size, notes_taken;
    double waited; // seconds, for the frame in hand
    bool stalled;
} VideoDecoder;

// The decoder starts as zero, and is closed after a failure too.
bool video_decoder_open(VideoDecoder *decoder, const char *source, const VideoOptions *options, Error *error);
void video_decoder_close(VideoDecoder *decoder);

typedef enum { DECODED_FRAME, DECODED_ALL, DECODING_FAILED } DecoderState;

// Fills a frame that starts as zero and is used again and again. The caller frees its images in the end.
DecoderState video_decode(VideoDecoder *decoder, VideoFrame *frame, Error *error);
