// Takes a job through its inputs, and writes what its visits have drawn.
#include "cli/photo_job.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"

#include <omp.h>
#include <signal.h>
#include <string.h>

static const double PATIENCE_SECONDS = 5;

typedef struct {
    PhotoJob *job;
    PhotoVisit visit;
    void *context;
    int failures; // inputs that could not be read
} Tour;

static bool visit_photo(const Tour *tour, int index, Photo *photo, Error *error) {
    return tour->visit(tour->context, index, photo, error) &&
           (fflush(stdout) == 0 || FAIL(error, "the results could not be written to stdout"));
}

// Whether the job goes on after an input that could not be read.
static bool pass_over(Tour *tour, const Error *error) {
    if (tour->job->files.count == 1)
        return false;
    log_note("error: %s", error->message);
    tour->failures++;
    return true;
}

static bool wants_originals(const PhotoJob *job) {
    return job->out || job->originals;
}

static bool visit_stills(Tour *tour, int first, int end, Error *error) {
    // Originals can be large, so few of them wait.
    enum { MOST_ORIGINALS = 4 };
    PhotoJob *job = tour->job;
    FeedOptions reading = {job->options.size, wants_originals(job), job->compute.threads, 1};
    if (reading.with_originals)
        reading.threads = reading.threads ? LESSER(reading.threads, MOST_ORIGINALS) : MOST_ORIGINALS;
    Feed *feed = feed_create(job->files.paths + first, end - first, job->model, &reading);
    bool ok = true;
    for (int i = first; ok && i < end; i++) {
        Photo photo;
        log_progress((double)i / job->files.count, "%d of %d images", i, job->files.count);
        if (feed_next(feed, &photo, error)) {
            job->frame = (PhotoFrame){.source = job->files.paths[i], .first = true};
            ok = visit_photo(tour, i, &photo, error);
            photo_free(&photo);
        } else {
            ok = pass_over(tour, error);
        }
    }
    feed_free(feed);
    return ok;
}

static atomic_bool interrupted;

static void note_interruption(int number) {
    (void)number;
    interrupted = true;
}

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGPIPE};

// Calls are not restarted, so that a write to a stdout that nobody reads can be interrupted too.
static void catch_signals(struct sigaction *before) {
    for (int i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = SIGNALS[i] == SIGPIPE ? SIG_IGN : note_interruption},
                  &before[i]);
}

static void restore_signals(const struct sigaction *before) {
    for (int i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaction(SIGNALS[i], &before[i], NULL);
}

static bool visit_frame(const Tour *tour, int index, const VideoFrame *frame, Error *error) {
    PhotoJob *job = tour->job;
    bool first = !job->frame.timed;
    job->format = frame->format;
    job->frame = (PhotoFrame){.source = job->files.paths[index],
                              .first = first,
                              .timed = true,
                              .live = frame->format.live,
                              .number = frame->number,
                              .time = frame->time,
                              .dropped = frame->number - (first ? 0 : job->frame.number + 1)};
    // The scaled picture has square pixels, so its shape need not be the original's.
    Photo photo = {.letterbox = letterbox_for(job->model, frame->scaled.width, frame->scaled.height, job->options.size),
                   .scaled = frame->scaled,
                   .original = frame->original};
    photo.letterbox.photo_width = frame->format.width;
    photo.letterbox.photo_height = frame->format.height;
    log_progress((double)index / job->files.count, "%.0f s of %s", frame->time, job->frame.source);
    return visit_photo(tour, index, &photo, error);
}

// A failure here is only logged if the job has one to tell already.
static bool finish_recording(PhotoJob *job, bool ok, Error *error) {
    Error failure;
    bool finished = !job->recording || video_finish(job->recording, &failure);
    job->recording = NULL;
    if (!finished && ok)
        *error = failure;
    else if (!finished && strcmp(failure.message, error->message) != 0)
        log_note("error: %s", failure.message);
    return ok && finished;
}

static bool visit_video(Tour *tour, int index, Error *error) {
    PhotoJob *job = tour->job;
    VideoKind kind = job->files.kinds[index];
    struct sigaction before[COUNT_OF(SIGNALS)];
    catch_signals(before);
    bool shares_cores = !job->compute.on_gpu && omp_get_max_threads() >= omp_get_num_procs();
    VideoOptions options = {
        job->options.size, wants_originals(job), shares_cores, PATIENCE_SECONDS, &interrupted, 0, 0};
    if (job->model->stretch_width)
        model_input_shape(job->model, options.size, &options.stretch_width, &options.stretch_height);
    VideoReader *reader =
        video_open(kind == VIDEO_STREAM ? job->files.address : job->files.paths[index], &options, error);
    bool ok = true, readable = reader != NULL;
    job->frame = (PhotoFrame){0};
    while (ok && readable) {
        VideoFrame *frame;
        readable = video_next(reader, &frame, error);
        if (!frame)
            break;
        ok = visit_frame(tour, index, frame, error);
    }
    video_close(reader);
    ok = finish_recording(job, ok && (readable || pass_over(tour, error)), error);
    restore_signals(before);
    return ok && (!interrupted || video_is_live(kind) || FAIL(error, "%s: interrupted", job->files.paths[index]));
}

bool photo_job_run(PhotoJob *job, PhotoVisit visit, void *context, Error *error) {
    Tour tour = {job, visit, context, 0};
    int count = job->files.count;
    bool ok = true, videos = false;
    for (int first = 0, end = 0; ok && first < count; first = end) {
        while (end < count && job->files.kinds[end] == VIDEO_NONE)
            end++;
        videos |= end == first;
        ok = end > first ? visit_stills(&tour, first, end, error) : visit_video(&tour, end++, error);
    }
    log_progress_end();
    return ok && (!tour.failures ||
                  FAIL(error, "%d of %d %s could not be read", tour.failures, count, videos ? "inputs" : "images"));
}

static bool name_output(PhotoJob *job, int index, const char *label, const char *extension, Error *error) {
    free(job->written);
    job->written = photo_files_output(&job->files, index, label, extension, error);
    return job->written != NULL;
}

const char *photo_job_write(PhotoJob *job, int index, const char *label, const Image *picture, Error *error) {
    if (!job->frame.timed) {
        const char *input = job->files.paths[index];
        bool jpeg = text_ends_with(input, ".jpg") || text_ends_with(input, ".jpeg");
        bool ok =
            name_output(job, index, label, jpeg ? "jpg" : "png", error) && image_write(job->written, picture, error);
        return ok ? job->written : NULL;
    }
    if (!job->recording && name_output(job, index, label, "mp4", error)) {
        job->recording = video_create(job->written, &job->format, error);
        job->recorded_from = job->frame.time;
    }
    bool ok = job->recording && video_write(job->recording, picture, job->frame.time - job->recorded_from, error);
    return ok ? job->written : NULL;
}
