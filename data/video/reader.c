#include "data/video.h"

#include "base/crew.h"
#include "base/memory.h"
#include "data/video/decoder.h"

enum { MOST_WAITING = 32, MOST_WAITING_BYTES = 64 << 20 };

// Frames change hands by being swapped, so their pixels are neither copied nor allocated again.
struct VideoReader {
    VideoDecoder decoder; // the thread's
    VideoFrame filling;   // the thread's
    VideoFrame lent;      // the caller's

    Crew crew; // its lock guards the rest
    pthread_cond_t arrived;
    VideoFrame ring[MOST_WAITING];
    int first, count, capacity;
    bool bursting; // the caller waits until the ring is full
    DecoderState state;
    Error error;
};

static void swap_frames(VideoFrame *a, VideoFrame *b) {
    VideoFrame kept = *a;
    *a = *b;
    *b = kept;
}

static int capacity_for(const VideoFrame *frame) {
    double pixels = (double)frame->scaled.width * frame->scaled.height;
    pixels += (double)frame->original.width * frame->original.height;
    return frame->format.live ? 1 : (int)GREATER(LESSER(MOST_WAITING_BYTES / (3 * pixels), MOST_WAITING), 2);
}

static bool takes_turns(const VideoReader *reader) {
    return reader->decoder.options.shares_cores && !reader->decoder.format.live;
}

static void deliver(VideoReader *reader) {
    bool live = reader->filling.format.live;
    reader->capacity = capacity_for(&reader->filling);
    if (live)
        reader->count = 0; // a frame that still waits is stale now
    swap_frames(&reader->filling, &reader->ring[(reader->first + reader->count++) % reader->capacity]);
    if (reader->count == reader->capacity)
        reader->bursting = false;
    if (!reader->bursting)
        pthread_cond_signal(&reader->arrived);
    while (!live && !reader->crew.closing &&
           (takes_turns(reader) ? !reader->bursting : reader->count == reader->capacity))
        pthread_cond_wait(&reader->crew.work, &reader->crew.lock);
}

static void *read_ahead(void *argument) {
    VideoReader *reader = argument;
    for (DecoderState state = DECODED_FRAME; state == DECODED_FRAME;) {
        state = video_decode(&reader->decoder, &reader->filling, &reader->error);
        pthread_mutex_lock(&reader->crew.lock);
        reader->state = state;
        if (state == DECODED_FRAME)
            deliver(reader);
        else
            pthread_cond_signal(&reader->arrived);
        pthread_mutex_unlock(&reader->crew.lock);
    }
    return NULL;
}

VideoReader *video_open(const char *source, const VideoOptions *options, Error *error) {
    VideoReader *reader = NEW(VideoReader, 1);
    reader->arrived = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    bool opened = video_decoder_open(&reader->decoder, source, options, error);
    crew_start(&reader->crew, opened, read_ahead, reader);
    if (reader->crew.count)
        return reader;
    if (opened)
        error_set(error, "%s: no thread could be started to read it", reader->decoder.name);
    video_close(reader);
    return NULL;
}

static void free_frame(VideoFrame *frame) {
    free(frame->scaled.pixels);
    free(frame->original.pixels);
}

void video_close(VideoReader *reader) {
    if (!reader)
        return;
    reader->decoder.closing = true;
    crew_stop(&reader->crew);
    video_decoder_close(&reader->decoder);
    for (int i = 0; i < MOST_WAITING; i++)
        free_frame(&reader->ring[i]);
    free_frame(&reader->filling);
    free_frame(&reader->lent);
    free(reader);
}

bool video_next(VideoReader *reader, VideoFrame **frame, Error *error) {
    pthread_mutex_lock(&reader->crew.lock);
    if (!reader->count && takes_turns(reader)) {
        reader->bursting = true;
        pthread_cond_signal(&reader->crew.work);
    }
    while ((!reader->count || reader->bursting) && reader->state == DECODED_FRAME)
        pthread_cond_wait(&reader->arrived, &reader->crew.lock);
    const atomic_bool *stop = reader->decoder.options.stop;
    bool stopped = stop && *stop;
    *frame = reader->count && !stopped ? &reader->lent : NULL;
    bool ok = *frame || stopped || reader->state == DECODED_ALL;
    if (*frame) {
        swap_frames(*frame, &reader->ring[reader->first]);
        reader->first = (reader->first + 1) % reader->capacity;
        reader->count--;
        if (!takes_turns(reader))
            pthread_cond_signal(&reader->crew.work);
    } else if (!ok) {
        *error = reader->error;
    }
    pthread_mutex_unlock(&reader->crew.lock);
    return ok;
}
