#include "cli/photo_job.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"

#include <string.h>

void photo_job_options(Parser *parser, PhotoJob *job) {
    DetectSettings defaults = detector_defaults(0, TYPE_F32).settings;
    job->confidence = defaults.confidence;
    job->iou = defaults.iou;
    option_text(parser, "classes", "A,B", &job->classes, "keep only the classes with these names (default: all)");
    option_number(parser, "conf", &job->confidence, 0, 1, "the least score of a detection (default 0.25)");
    option_number(parser, "iou", &job->iou, 0, 1, "the overlap above which NMS drops a box (default 0.45)");
    option_integer(parser, "size", &job->size, 1, MOST_INPUT_SIDE, "the input's long side (default: the model's)");
    option_flag(parser, "json", &job->json, "print a line of JSON for each image or frame");
    compute_options(parser, &job->compute);
}

static bool want_class(PhotoJob *job, const char *name, Error *error) {
    char **names = job->model->class_names;
    int count = job->model->graph.heads.class_count;
    bool found = false;
    for (int i = 0; i < count; i++)
        if (strcasecmp(names[i], name) == 0)
            found = job->wanted[i] = true;
    return found || FAIL(error, "--classes: the model has no class named '%s'; did you mean '%s'?", name,
                         text_nearest(name, (const char *const *)names, count));
}

static bool choose_classes(PhotoJob *job, Error *error) {
    int count = job->model->graph.heads.class_count;
    job->wanted = NEW(bool, count);
    if (!job->classes) {
        memset(job->wanted, true, (size_t)count);
        return true;
    }
    if (want_class(job, job->classes, error)) // one name, which may hold commas
        return true;
    char *list = text_copy(job->classes), *rest = list;
    bool ok = true;
    while (ok && rest)
        ok = want_class(job, text_trim(strsep(&rest, ",")), error);
    free(list);
    return ok;
}

bool photo_job_read_model(PhotoJob *job, Parser *parser, const char *path, Error *error) {
    if (video_kind(path) != VIDEO_NONE) // and its address is not repeated, as it may hold a password
        return FAIL_USAGE(parser, error, "the model comes first, and the video after it");
    job->model = model_read(path, error);
    if (!job->model)
        return false;
    job->options = detector_defaults(job->size ? job->size : job->model->size, TYPE_F32);
    job->options.settings.confidence = (float)job->confidence;
    job->options.settings.iou = (float)job->iou;
    parser->misused = !choose_classes(job, error);
    return !parser->misused;
}

void photo_job_free_model(PhotoJob *job) {
    free(job->wanted);
    model_free(job->model);
}

bool photo_job_open(PhotoJob *job, Parser *parser, Error *error) {
    bool ok =
        photo_job_read_model(job, parser, parser->arguments[0], error) &&
        photo_files_list_with_videos(&job->files, parser->arguments + 1, parser->argument_count - 1, job->out, error) &&
        compute_open(&job->compute, error) && compute_adopt(&job->compute, job->model, parser->arguments[0], error);
    job->options.precision = job->compute.precision;
    return ok;
}

void photo_job_close(PhotoJob *job) {
    compute_close(&job->compute);
    photo_files_free(&job->files);
    free(job->written);
    photo_job_free_model(job);
}

Detection *photo_job_select(const PhotoJob *job, Detections found, int *count) {
    Detection *selected = NEW(Detection, found.count);
    *count = 0;
    for (int i = 0; i < found.count; i++)
        if (job->wanted[found.items[i].class_index])
            selected[(*count)++] = found.items[i];
    return selected;
}

json_t *photo_job_json(const PhotoJob *job, int index, const Photo *photo, Detections found) {
    json_t *detections = json_array();
    for (const Detection *item = found.items; item < found.items + found.count; item++)
        json_array_append_new(detections,
                              json_pack("{so sf s[ffff]}", "class",
                                        json_text(job->model->class_names[item->class_index]), "score", item->score,
                                        "xyxy", item->box.left, item->box.top, item->box.right, item->box.bottom));
    const PhotoFrame *frame = &job->frame;
    return json_pack("{so so* so* so* si si so}", "file", json_text(job->files.paths[index]), "frame",
                     frame->timed ? json_integer(frame->number) : NULL, "time",
                     frame->timed ? json_real(frame->time) : NULL, "dropped",
                     frame->live ? json_integer(frame->dropped) : NULL, "width", photo->letterbox.photo_width, "height",
                     photo->letterbox.photo_height, "detections", detections);
}

static void print_source(const char *name, const PhotoFrame *frame, const Photo *photo) {
    log_progress_end();
    fputs(name, stdout);
    if (frame->timed)
        printf(", frame %lld at %.3f s", (long long)frame->number, frame->time);
    if (frame->dropped)
        printf(", %lld dropped", (long long)frame->dropped);
    printf(" (%dx%d)", photo->letterbox.photo_width, photo->letterbox.photo_height);
}

void photo_job_print_source(const PhotoJob *job, const Photo *photo) {
    print_source(job->frame.source, &job->frame, photo);
}

void photo_job_print_count(const PhotoJob *job, int index, const Photo *photo, int count) {
    print_source(job->files.paths[index], &job->frame, photo);
    printf(": %d detection%s\n", count, count == 1 ? "" : "s");
}

void photo_job_print_detection(const PhotoJob *job, const Detection *item) {
    printf("  %.3f  [%4.0f, %4.0f, %4.0f, %4.0f]  %s", item->score, item->box.left, item->box.top, item->box.right,
           item->box.bottom, job->model->class_names[item->class_index]);
}

void photo_job_print(const PhotoJob *job, int index, const Photo *photo, Detections found) {
    photo_job_print_count(job, index, photo, found.count);
    for (int i = 0; i < found.count; i++) {
        photo_job_print_detection(job, &found.items[i]);
        putchar('\n');
    }
}
