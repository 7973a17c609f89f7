#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/photo_job.h"
#include "data/draw.h"

typedef struct {
    PhotoJob job;
    Detector *detector;
} Detect;

static void report(const PhotoJob *job, int index, const Photo *photo, Detections found, const char *picture) {
    log_progress_end();
    if (job->json) {
        json_t *line = photo_job_json(job, index, photo, found);
        if (picture)
            json_object_set_new(line, job->frame.timed ? "video" : "picture", json_text(picture));
        print_json(line);
    } else {
        photo_job_print(job, index, photo, found);
        if (picture && job->frame.first)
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
    const char *picture = NULL;
    if (job->out) {
        draw_detections(&photo->original, found.items, found.count, job->model->class_names);
        picture = photo_job_write(job, index, "boxes", &photo->original, error);
    }
    bool ok = picture || !job->out;
    if (ok)
        report(job, index, photo, found, picture);
    free(selected);
    return ok;
}

static bool run(Parser *parser, Error *error) {
    Detect detect = {.job = {.compute = {.int8 = INT8_OFFERED}}};
    PhotoJob *job = &detect.job;
    option_text(parser, "out", "DIR", &job->out, "write each image and video with its boxes drawn into this folder");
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

const Command command_detect = {"detect", "MODEL INPUT...", "find objects in images, videos, cameras and streams", run};
