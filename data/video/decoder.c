// ffmpeg writes bare RGB pictures to one pipe. To another it writes notes in its "framecrc" format: the sizes of the
// original (stream 0) and the scaled picture (stream 1), and then a line with each frame's time. So a source is opened
// only once, and nothing is read from the log but faults.
#include "data/video/decoder.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/video/camera.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TICK "1/1000000"
static const double TICKS_A_SECOND = 1e6;

// No playlists or image sequences, which name further files and addresses.
#define CONTAINERS "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg,h264,hevc,yuv4mpegpipe,mjpeg,jpeg_pipe"

// Ends a scale filter's flags. By way of planes, exact colours take half the time.
#define TO_RGB "accurate_rnd+full_chroma_int,format=gbrp,scale,format=rgb24"

static bool check_address(const char *source, Error *error) {
    if (strncasecmp(source, "rtsp://", 7) != 0 && strncasecmp(source, "rtsps://", 8) != 0)
        return FAIL(error, "is no file, and of streams only rtsp:// and rtsps:// are read");
    const char *user = strstr(source, "://") + 3, *at = strrchr(source, '@');
    // ffmpeg would take a part of the password for the host, and name it in its messages.
    if ((at && user + strcspn(user, "/?#") < at) || strpbrk(source, "\r\n"))
        return FAIL(error,
                    "the address is ambiguous; in a password write / ? # as %%2F %%3F %%23, and elsewhere @ as %%40");
    return true;
}

static bool check_source(const char *source, VideoKind kind, Error *error) {
    if (kind == VIDEO_STREAM)
        return check_address(source, error);
    if (access(source, R_OK) != 0)
        return FAIL(error, "%s%s", strerror(errno),
                    kind == VIDEO_CAMERA && errno == EACCES ? "; join the group 'video'" : "");
    return kind == VIDEO_CAMERA || !file_exists(source) || file_size(source) || FAIL(error, "is empty");
}

// The scaled picture is made in the same way with or without the original, so that detections do not depend on that.
static char *describe_filters(const VideoOptions *options) {
    char *sides = options->stretch_width ? text_format("w=%d:h=%d", options->stretch_width, options->stretch_height)
                                         : text_format("w='max(1,trunc(iw*sar*%d/max(iw*sar,ih)+1e-6))':"
                                                       "h='max(1,trunc(ih*%d/max(iw*sar,ih)+1e-6))'",
                                                       options->size, options->size);
    char *scale = text_format("scale=%s:flags=area+" TO_RGB ",split[scaled]", sides);
    free(sides);
    char *filters = options->with_originals ? text_format("[0:V:0]split=3[original][a][b];[a]%s[below];"
                                                          "[b]scale=flags=bilinear+" TO_RGB "[above];"
                                                          "[above][below]xstack=layout=0_0|0_h0[pixels]",
                                                          scale)
                                            : text_format("[0:V:0]split[original][a];[a]%s[pixels]", scale);
    free(scale);
    return filters;
}

static bool start(VideoDecoder *decoder, const char *source, VideoKind kind, Error *error) {
    CameraSettings camera;
    if (kind == VIDEO_CAMERA && !camera_read_settings(source, &camera, error))
        return false;
    const char *const *inputs[] = {
        [VIDEO_FILE] = WORDS("-protocol_whitelist", "file", "-format_whitelist", CONTAINERS),
        [VIDEO_CAMERA] = camera.arguments,
        [VIDEO_STREAM] = WORDS("-f", "rtsp", "-rtsp_flags", "prefer_tcp", "-allowed_media_types", "video"),
    };
    // Threads that decode whole frames each hold one back.
    const char *const *live = WORDS("-fpsprobesize", "0", "-analyzeduration", "100000", "-thread_type", "slice");
    const char *const *each =
        WORDS(ffmpeg_timing_option(), "passthrough", "-enc_time_base", TICK, "-threads", "1", "-flush_packets", "1");
    char *input = text_format("%s%s", kind == VIDEO_FILE ? "file:" : "", source);
    char *filters = describe_filters(&decoder->options);
    // Filters that are never rebuilt keep their sizes if the source changes its own.
    const char *const *groups[] = {
        inputs[kind],
        decoder->format.live ? live : WORDS("-threads", "0"),
        WORDS("-reinit_filter", "0", "-i", input),
        WORDS("-filter_complex_threads", "1", "-filter_complex", filters),
        each,
        WORDS("-map", "[original]", "-map", "[scaled]", "-c:v", "wrapped_avframe", "-f", "framecrc", "pipe:3"),
        each,
        WORDS("-map", "[pixels]", "-c:v", "rawvideo", "-avioflags", "direct", "-f", "rawvideo", "pipe:1"),
        NULL};
    bool ok = ffmpeg_start(&decoder->ffmpeg, FFMPEG_DECODES, groups, error);
    free(filters);
    free(input);
    return ok;
}

bool video_decoder_open(VideoDecoder *decoder, const char *source, const VideoOptions *options, Error *error) {
    VideoKind kind = video_kind(source);
    decoder->options = *options;
    decoder->name = video_shown_name(source);
    decoder->format.live = video_is_live(kind);
    if (check_source(source, kind, error) && start(decoder, source, kind == VIDEO_NONE ? VIDEO_FILE : kind, error))
        return true;
    error_prefix(error, "%s", decoder->name);
    return false;
}

void video_decoder_close(VideoDecoder *decoder) {
    ffmpeg_kill(&decoder->ffmpeg);
    free(decoder->stack.pixels);
    free(decoder->name);
}

static bool is_stopped(const VideoDecoder *decoder) {
    return decoder->closing || (decoder->options.stop && *decoder->options.stop);
}

static double patience_of(const VideoDecoder *decoder) {
    return decoder->options.patience * (decoder->count ? 1 : 2);
}

// Returns how many bytes came: none at the pipe's end, on a stop and on a stall.
static size_t receive(VideoDecoder *decoder, int descriptor, void *bytes, size_t most) {
    for (;;) {
        ssize_t count = read(descriptor, bytes, most);
        if (count >= 0 || errno != EAGAIN || is_stopped(decoder))
            return (size_t)GREATER(count, 0);
        decoder->stalled = decoder->format.live && decoder->waited > patience_of(decoder);
        if (decoder->stalled)
            return 0;
        double before = clock_seconds();
        ffmpeg_await(&decoder->ffmpeg, descriptor);
        decoder->waited += fmin(clock_seconds() - before, 0.2); // any longer, and it was we who stood still
    }
}

static bool receive_line(VideoDecoder *decoder, char *line, size_t size) {
    for (size_t length = 0;; length += length + 1 < size) {
        if (decoder->notes_taken == decoder->notes_size) {
            decoder->notes_taken = 0;
            decoder->notes_size = receive(decoder, decoder->ffmpeg.notes, decoder->notes, sizeof decoder->notes);
        }
        if (!decoder->notes_size)
            return false;
        line[length] = decoder->notes[decoder->notes_taken++];
        if (line[length] == '\n') {
            line[length] = 0;
            return true;
        }
    }
}

// Reads the integers that follow `start`, with one character between each two.
static bool parse_note(const char *line, const char *start, int64_t *numbers, int count) {
    if (!text_starts_with(line, start))
        return false;
    line += strlen(start);
    for (int i = 0; i < count; i++) {
        char *end;
        numbers[i] = strtoll(line, &end, 10);
        line = end + (*end != 0);
    }
    return true;
}

static void take_heading(VideoDecoder *decoder, const char *line) {
    VideoFormat *format = &decoder->format;
    int64_t pair[2];
    if (parse_note(line, "#dimensions 0:", pair, 2)) {
        format->width = (int)pair[0];
        format->height = (int)pair[1];
    } else if (parse_note(line, "#dimensions 1:", pair, 2)) {
        decoder->scaled_width = (int)pair[0];
        decoder->scaled_height = (int)pair[1];
    } else if (parse_note(line, "#sar 0:", pair, 2)) {
        for (int i = 0; i < 2; i++)
            format->aspect[i] = pair[0] > 0 && pair[1] > 0 ? (int)pair[i] : 1;
    }
}

static bool receive_time(VideoDecoder *decoder, double *time) {
    enum { DECODING_TICK, SHOWING_TICK, DURATION, FIELDS };
    int64_t fields[FIELDS];
    char line[256];
    do {
        if (!receive_line(decoder, line, sizeof line))
            return false;
        if (!decoder->count)
            take_heading(decoder, line);
    } while (!parse_note(line, "0,", fields, FIELDS));
    if (!decoder->count) {
        double period = (double)fields[DURATION] / TICKS_A_SECOND;
        decoder->first_tick = fields[SHOWING_TICK];
        decoder->format.period = period >= 1e-3 ? period : 1.0 / 30; // a stream need not state its rate
    }
    *time = ((double)fields[SHOWING_TICK] - (double)decoder->first_tick) / TICKS_A_SECOND;
    return true;
}

static bool ensure_image(Image *image, int width, int height, Error *error) {
    return image->pixels || image_create(image, width, height, error);
}

static bool ensure_images(VideoDecoder *decoder, VideoFrame *frame, Error *error) {
    int width = decoder->format.width, height = decoder->format.height;
    return ensure_image(&frame->scaled, decoder->scaled_width, decoder->scaled_height, error) &&
           (!decoder->options.with_originals || (ensure_image(&frame->original, width, height, error) &&
                                                 ensure_image(&decoder->stack, GREATER(width, decoder->scaled_width),
                                                              height + decoder->scaled_height, error)));
}

static void unstack(const Image *stack, int top, Image *part) {
    size_t length = (size_t)part->width * 3;
    for (int y = 0; y < part->height; y++)
        memcpy(part->pixels + y * length, stack->pixels + (size_t)(top + y) * stack->width * 3, length);
}

static bool receive_pixels(VideoDecoder *decoder, VideoFrame *frame) {
    Image *target = decoder->options.with_originals ? &decoder->stack : &frame->scaled;
    size_t size = (size_t)target->width * target->height * 3;
    for (size_t done = 0, count; done < size; done += count) {
        count = receive(decoder, decoder->ffmpeg.output, target->pixels + done, size - done);
        if (!count)
            return false;
    }
    if (decoder->options.with_originals) {
        unstack(target, 0, &frame->original);
        unstack(target, frame->original.height, &frame->scaled);
    }
    return true;
}

static void explain_unopened(const VideoDecoder *decoder, Error *error) {
    const char *complaint = decoder->ffmpeg.complaint;
    if (strstr(complaint, "Stream specifier") || !complaint[0])
        error_set(error, "holds no video frames");
    else if (strstr(complaint, "not on whitelist"))
        error_set(error, "is not a video, or is a playlist; convert it to MP4 or Matroska");
    else if (strstr(complaint, "moov atom not found"))
        error_set(error, "has no index: it is cut off, its recording was never finished, or it is not a video");
    else if (!decoder->format.live && strstr(complaint, "corrupt"))
        error_set(error, "is cut off or damaged before its first frame (ffmpeg: %s)", complaint);
    else
        error_set(error, "cannot be opened (ffmpeg: %s)", complaint);
}

// ffmpeg passes over the stump of a transport stream in silence. Its packets have one of three sizes.
static bool ends_within_a_packet(const char *path) {
    size_t size = file_size(path);
    bool transport = text_ends_with(path, ".ts") || text_ends_with(path, ".mts") || text_ends_with(path, ".m2ts");
    return transport && size % 188 && size % 192 && size % 204;
}

// Says why no frame came, unless a file has simply ended.
static bool check_ending(VideoDecoder *decoder, Error *error) {
    if (decoder->stalled) {
        ffmpeg_kill(&decoder->ffmpeg);
        return FAIL(error, "sent no frame for %g s; check the camera and its connection", patience_of(decoder));
    }
    ffmpeg_end(&decoder->ffmpeg);
    const char *complaint = decoder->ffmpeg.complaint;
    if (!decoder->count) {
        explain_unopened(decoder, error);
        return false;
    }
    if (decoder->format.live)
        return FAIL(error, "was lost after %.1f s (ffmpeg: %s)", decoder->last_time,
                    complaint[0] ? complaint : "the stream ended");
    if (!complaint[0] && ends_within_a_packet(decoder->name))
        return FAIL(error, "is cut off within a packet; %lld frames were read, up to %.3f s", (long long)decoder->count,
                    decoder->last_time);
    return !complaint[0] || FAIL(error, "is cut off or damaged (ffmpeg: %s); %lld frames were read, up to %.3f s",
                                 complaint, (long long)decoder->count, decoder->last_time);
}

DecoderState video_decode(VideoDecoder *decoder, VideoFrame *frame, Error *error) {
    decoder->waited = 0;
    bool timed = !is_stopped(decoder) && receive_time(decoder, &frame->time);
    bool ok = !timed || ensure_images(decoder, frame, error);
    if (ok && timed && receive_pixels(decoder, frame)) {
        frame->format = decoder->format;
        frame->number = decoder->count++;
        decoder->last_time = frame->time;
        if (decoder->format.live) // it got over whatever was wrong
            decoder->ffmpeg.complaint[0] = 0;
        return DECODED_FRAME;
    }
    if (ok && (is_stopped(decoder) || check_ending(decoder, error)))
        return DECODED_ALL;
    error_prefix(error, "%s", decoder->name);
    return DECODING_FAILED;
}
