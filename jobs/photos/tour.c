#include "jobs/photos/tour.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"

#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const double PATIENCE_SECONDS = 5;

typedef struct {
    const Search *search;
    PhotoVisit visit;
    void *context;
} Visitor;

bool tour_open(Tour *tour, char *const *inputs, int count, Error *error) {
    const char *out = tour->out ? tour->out : "";
    if ((text_ends_with(out, ".jpg") || text_ends_with(out, ".png") || text_ends_with(out, ".mp4")) &&
        !folder_exists(out))
        return FAIL(error, "%s: --out takes a folder, in which each result is named after its input", out);
    if (!(tour->stills_only ? photo_files_list : photo_files_list_with_videos)(&tour->files, inputs, count, tour->out,
                                                                               error))
        return false;
    tour->results = tour->out ? result_folder_open(&tour->files) : NULL;
    return true;
}

void tour_close(Tour *tour) {
    result_folder_close(tour->results);
    photo_files_free(&tour->files);
    free(tour->written);
}

static bool visit_photo(const Visitor *visitor, Photo *photo, Error *error) {
    return visitor->visit(visitor->context, photo, error) &&
           (fflush(stdout) == 0 || FAIL(error, "the results could not be written to stdout"));
}

bool tour_pass_over(const Tour *tour, int *count, const Error *error) {
    if (tour->files.count == 1)
        return false;
    log_note("error: %s", error->message);
    ++*count;
    return true;
}

static bool wants_originals(const Tour *tour) {
    return tour->out || tour->originals;
}

static bool visit_stills(Tour *tour, const Visitor *visitor, int first, int end, Error *error) {
    // Originals can be large, so few of them wait.
    enum { MOST_ORIGINALS = 4 };
    FeedOptions reading = {visitor->search->options.size, wants_originals(tour), tour->threads, 1};
    if (reading.with_originals)
        reading.threads = reading.threads ? LESSER(reading.threads, MOST_ORIGINALS) : MOST_ORIGINALS;
    Feed *feed = feed_create(tour->files.paths + first, end - first, visitor->search->model, &reading);
    bool ok = true;
    for (int i = first; ok && i < end; i++) {
        Photo photo;
        log_progress((double)i / tour->files.count, "%d of %d images", i, tour->files.count);
        if (feed_next(feed, &photo, error)) {
            tour->frame = (PhotoFrame){.index = i, .source = tour->files.paths[i], .first = true};
            ok = visit_photo(visitor, &photo, error);
            photo_free(&photo);
        } else {
            ok = tour_pass_over(tour, &tour->unread, error);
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

static bool visit_frame(Tour *tour, const Visitor *visitor, int index, const VideoFrame *frame, Error *error) {
    const Search *search = visitor->search;
    bool first = !tour->frame.timed;
    tour->format = frame->format;
    tour->frame = (PhotoFrame){.index = index,
                               .source = tour->files.paths[index],
                               .first = first,
                               .timed = true,
                               .live = frame->format.live,
                               .number = frame->number,
                               .time = frame->time,
                               .dropped = frame->number - (first ? 0 : tour->frame.number + 1)};
    // The scaled picture has square pixels, so its shape need not be the original's.
    Photo photo = {.letterbox =
                       letterbox_for(search->model, frame->scaled.width, frame->scaled.height, search->options.size),
                   .scaled = frame->scaled,
                   .original = frame->original};
    photo.letterbox.photo_width = frame->format.width;
    photo.letterbox.photo_height = frame->format.height;
    log_progress((double)index / tour->files.count, "%.0f s of %s", frame->time, tour->frame.source);
    return visit_photo(visitor, &photo, error);
}

// A failure here is only logged if the tour has one to tell already.
static bool finish_recording(Tour *tour, bool ok, Error *error) {
    Error failure;
    bool finished = !tour->recording || video_finish(tour->recording, &failure);
    tour->recording = NULL;
    if (!finished && ok)
        *error = failure;
    else if (!finished && strcmp(failure.message, error->message) != 0)
        log_note("error: %s", failure.message);
    return ok && finished;
}

static bool visit_video(Tour *tour, const Visitor *visitor, int index, Error *error) {
    const Search *search = visitor->search;
    VideoKind kind = tour->files.kinds[index];
    struct sigaction before[COUNT_OF(SIGNALS)];
    catch_signals(before);
    bool shares_cores = !tour->on_gpu && omp_get_max_threads() >= omp_get_num_procs();
    VideoOptions options = {
        search->options.size, wants_originals(tour), shares_cores, PATIENCE_SECONDS, &interrupted, 0, 0};
    if (search->model->stretch_width)
        model_input_shape(search->model, options.size, &options.stretch_width, &options.stretch_height);
    VideoReader *reader =
        video_open(kind == VIDEO_STREAM ? tour->files.address : tour->files.paths[index], &options, error);
    bool ok = true, readable = reader != NULL;
    tour->frame = (PhotoFrame){0};
    while (ok && readable) {
        VideoFrame *frame;
        readable = video_next(reader, &frame, error);
        if (!frame)
            break;
        ok = visit_frame(tour, visitor, index, frame, error);
    }
    video_close(reader);
    ok = finish_recording(tour, ok && (readable || tour_pass_over(tour, &tour->unread, error)), error);
    restore_signals(before);
    return ok && (!interrupted || video_is_live(kind) || FAIL(error, "%s: interrupted", tour->files.paths[index]));
}

bool tour_run(Tour *tour, const Search *search, PhotoVisit visit, void *context, Error *error) {
    Visitor visitor = {search, visit, context};
    int count = tour->files.count;
    bool ok = true, videos = false;
    for (int first = 0, end = 0; ok && first < count; first = end) {
        while (end < count && tour->files.kinds[end] == VIDEO_NONE)
            end++;
        videos |= end == first;
        ok = end > first ? visit_stills(tour, &visitor, first, end, error) : visit_video(tour, &visitor, end++, error);
    }
    log_progress_end();
    return ok && (!tour->unread ||
                  FAIL(error, "%d of %d %s could not be read", tour->unread, count, videos ? "inputs" : "images"));
}

char *tour_result_path(Tour *tour, const char *label, const char *extension, Error *error) {
    return result_folder_path(tour->results, tour->files.stems[tour->frame.index], label, extension, error);
}

static bool name_output(Tour *tour, const char *label, const char *extension, Error *error) {
    free(tour->written);
    tour->written = tour_result_path(tour, label, extension, error);
    return tour->written != NULL;
}

const char *tour_write(Tour *tour, const char *label, const Image *picture, Error *error) {
    if (!tour->frame.timed) {
        const char *input = tour->frame.source;
        bool jpeg = text_ends_with(input, ".jpg") || text_ends_with(input, ".jpeg");
        bool ok = name_output(tour, label, jpeg ? "jpg" : "png", error) && image_write(tour->written, picture, error);
        return ok ? tour->written : NULL;
    }
    if (!tour->recording && name_output(tour, label, "mp4", error)) {
        tour->recording = video_create(tour->written, &tour->format, error);
        tour->recorded_from = tour->frame.time;
    }
    bool ok = tour->recording && video_write(tour->recording, picture, tour->frame.time - tour->recorded_from, error);
    return ok ? tour->written : NULL;
}
