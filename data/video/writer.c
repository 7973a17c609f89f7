// Pictures go to ffmpeg as uncompressed Matroska, the simplest container that gives each its own time.
#include "data/video.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/video/process.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    ID_EBML = 0x1A45DFA3,
    ID_SEGMENT = 0x18538067,
    ID_INFO = 0x1549A966,
    ID_TIMESTAMP_SCALE = 0x2AD7B1,
    ID_TRACKS = 0x1654AE6B,
    ID_TRACK = 0xAE,
    ID_TRACK_NUMBER = 0xD7,
    ID_TRACK_TYPE = 0x83,
    ID_CODEC = 0x86,
    ID_DEFAULT_DURATION = 0x23E383,
    ID_VIDEO = 0xE0,
    ID_WIDTH = 0xB0,
    ID_HEIGHT = 0xBA,
    ID_FOURCC = 0x2EB524,
    ID_DOCUMENT_TYPE = 0x4282,
    ID_CLUSTER = 0x1F43B675,
    ID_TIMESTAMP = 0xE7,
    ID_SIMPLE_BLOCK = 0xA3,
};

enum { NANOSECONDS_A_TICK = 1000, LEAST_STEP = 100 /* ticks */ };

static const uint64_t UNKNOWN_SIZE = (1ULL << 56) - 1;

struct VideoWriter {
    Ffmpeg ffmpeg;
    char *path;
    int64_t earliest; // the tick of the next picture
};

typedef struct {
    uint8_t bytes[512];
    size_t size;
} Elements;

static void put_integer(Elements *elements, uint64_t value, int length) {
    while (length--)
        elements->bytes[elements->size++] = (uint8_t)(value >> 8 * length);
}

static void put_head(Elements *elements, uint32_t id, uint64_t size) {
    put_integer(elements, id, 4 - __builtin_clz(id) / 8);
    put_integer(elements, 1ULL << 56 | size, 8);
}

static void put_number(Elements *elements, uint32_t id, uint64_t value) {
    put_head(elements, id, 8);
    put_integer(elements, value, 8);
}

static void put_bytes(Elements *elements, const void *bytes, size_t size) {
    memcpy(elements->bytes + elements->size, bytes, size);
    elements->size += size;
}

static void put_text(Elements *elements, uint32_t id, const char *text) {
    put_head(elements, id, strlen(text));
    put_bytes(elements, text, strlen(text));
}

// `following` bytes of the element come after the children.
static void put_parent(Elements *elements, uint32_t id, const Elements *children, size_t following) {
    put_head(elements, id, children->size + following);
    put_bytes(elements, children->bytes, children->size);
}

static Elements describe_stream(const VideoFormat *format) {
    Elements file = {0}, document = {0}, info = {0}, tracks = {0}, track = {0}, video = {0};
    put_text(&document, ID_DOCUMENT_TYPE, "matroska");
    put_number(&info, ID_TIMESTAMP_SCALE, NANOSECONDS_A_TICK);
    put_number(&video, ID_WIDTH, (uint64_t)format->width);
    put_number(&video, ID_HEIGHT, (uint64_t)format->height);
    put_text(&video, ID_FOURCC, "RGB\x18");
    put_number(&track, ID_TRACK_NUMBER, 1);
    put_number(&track, ID_TRACK_TYPE, 1);
    put_text(&track, ID_CODEC, "V_UNCOMPRESSED");
    put_number(&track, ID_DEFAULT_DURATION, (uint64_t)llround(format->period * 1e9));
    put_parent(&track, ID_VIDEO, &video, 0);
    put_parent(&tracks, ID_TRACK, &track, 0);
    put_parent(&file, ID_EBML, &document, 0);
    put_head(&file, ID_SEGMENT, UNKNOWN_SIZE);
    put_parent(&file, ID_INFO, &info, 0);
    put_parent(&file, ID_TRACKS, &tracks, 0);
    return file;
}

static bool fail_to_write(VideoWriter *writer, Error *error) {
    ffmpeg_end(&writer->ffmpeg);
    return FAIL(error, "%s: could not be written (ffmpeg: %s)", writer->path,
                writer->ffmpeg.complaint[0] ? writer->ffmpeg.complaint : "ended early");
}

static bool send_bytes(VideoWriter *writer, const uint8_t *bytes, size_t size, Error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = writer->ffmpeg.id ? write(writer->ffmpeg.input, bytes + done, size - done) : 0;
        if (count > 0)
            done += (size_t)count;
        else if (count < 0 && errno == EAGAIN)
            ffmpeg_await(&writer->ffmpeg, writer->ffmpeg.input);
        else
            return fail_to_write(writer, error);
    }
    return true;
}

static bool start(VideoWriter *writer, const VideoFormat *format, Error *error) {
    char *output = text_format("file:%s", writer->path);
    char *filters = text_format("pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709:out_range=tv,"
                                "format=yuv420p,setsar=%d/%d:max=65535",
                                format->aspect[0], format->aspect[1]);
    const char *const *groups[] = {
        WORDS("-probesize", "32", "-f", "matroska", "-i", "pipe:0", "-vf", filters),
        WORDS(ffmpeg_timing_option(), "passthrough", "-enc_time_base", "1/90000"),
        WORDS("-c:v", "libx264", "-preset", "superfast", "-crf", "22", "-bf", "0"),
        WORDS("-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "bt709", "-color_range", "tv"),
        // In fragments, a recording survives the loss of power.
        format->live ? WORDS("-frag_duration", "1000000", "-flush_packets", "1") : WORDS("-movflags", "+faststart"),
        WORDS("-f", "mp4", "-y", output), NULL};
    bool ok = ffmpeg_start(&writer->ffmpeg, FFMPEG_ENCODES, groups, error);
    free(filters);
    free(output);
    return ok;
}

VideoWriter *video_create(const char *path, const VideoFormat *format, Error *error) {
    VideoWriter *writer = NEW(VideoWriter, 1);
    writer->path = text_copy(path);
    Elements header = describe_stream(format);
    if (start(writer, format, error) && send_bytes(writer, header.bytes, header.size, error))
        return writer;
    free(writer->path);
    free(writer);
    return NULL;
}

bool video_write(VideoWriter *writer, const Image *picture, double time, Error *error) {
    static const uint8_t block[] = {0x81, 0, 0, 0x80}; // track 1, at the cluster's time, a key frame
    size_t size = (size_t)picture->width * picture->height * 3;
    int64_t tick = GREATER(llround(time * 1e9 / NANOSECONDS_A_TICK), writer->earliest);
    writer->earliest = tick + LEAST_STEP;
    Elements head = {0}, cluster = {0};
    put_number(&cluster, ID_TIMESTAMP, (uint64_t)tick);
    put_head(&cluster, ID_SIMPLE_BLOCK, sizeof block + size);
    put_bytes(&cluster, block, sizeof block);
    put_parent(&head, ID_CLUSTER, &cluster, size);
    return send_bytes(writer, head.bytes, head.size, error) && send_bytes(writer, picture->pixels, size, error);
}

bool video_finish(VideoWriter *writer, Error *error) {
    bool ok = (ffmpeg_end(&writer->ffmpeg) && !writer->ffmpeg.complaint[0]) || fail_to_write(writer, error);
    free(writer->path);
    free(writer);
    return ok;
}
