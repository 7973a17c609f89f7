#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/photo_job.h"
#include "data/codec.h"
#include "data/draw.h"

typedef struct {
    PhotoJob job;
    Detector *detector;
} Detect;

// Returns the picture's path, which the caller frees.
static char *write_picture(PhotoJob *job, int index, Image *picture, Detections found, Error *error) {
    const char *input = job->files.paths[index];
    bool jpeg = text_ends_with(input, ".jpg") || text_ends_with(input, ".jpeg");
    char *path = photo_files_output(&job->files, index, "boxes", jpeg ? "jpg" : "png", error);
    draw_detections(picture, found.items, found.count, job->model->class_names);
    if (path && image_write(path, picture, error))
        return path;
    free(path);
    return NULL;
}

static void report(const PhotoJob *job, int index, const Photo *photo, Detections found, const char *picture) {
    log_progress_end();
    if (job->json) {
        json_t *line = photo_job_json(job, index, photo, found);
        if (picture)
            json_object_set_new(line, "picture", json_text(picture));
        print_json(line);
    } else {
        photo_job_print(job, index, photo, found);
        if (picture)
            printf("  -> %s\n", picture);
    }
}

static bool visit(void *context, int index, Photo *photo, Error *error) {
    Detect *detect = context;
    PhotoJob *job = &detect->job;
    Detections found;
    if (!detector_run(detect->detector, photo, &found, error))
        return false;
    Detection *selected = photo_job_select(job, found, &found.count);
    found.items = selected;
    char *picture = job->out ? write_picture(job, index, &photo->original, found, error) : NULL;
    bool ok = picture || !job->out;
    if (ok)
        report(job, index, photo, found, picture);
    free(picture);
    free(selected);
    return ok;
}

static bool run(Parser *parser, Error *error) {
    Detect detect = {.job = {.compute = {.int8 = INT8_OFFERED}}};
    PhotoJob *job = &detect.job;
    option_text(parser, "out", "DIR", &job->out, "write each image with its boxes drawn into this folder");
    photo_job_options(parser, job);
    if (!options_parse(parser, 2, -1, error))
        return false;
    if (photo_job_open(job, parser, error))
        detect.detector = detector_create(job->compute.device, job->model, &job->options, error);
    bool ok = detect.detector && photo_job_run(job, visit, &detect, error);
    detector_free(detect.detector);
    photo_job_close(job);
    return ok;
}

const Command command_detect = {"detect", "MODEL INPUT...", "find objects in images and folders of images", run};
