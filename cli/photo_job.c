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
    option_flag(parser, "json", &job->json, "print a line of JSON for each image");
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
    bool ok = photo_job_read_model(job, parser, parser->arguments[0], error) &&
              photo_files_list(&job->files, parser->arguments + 1, parser->argument_count - 1, job->out, error) &&
              compute_open(&job->compute, error) &&
              compute_adopt(&job->compute, job->model, parser->arguments[0], error);
    job->options.precision = job->compute.precision;
    return ok;
}

void photo_job_close(PhotoJob *job) {
    compute_close(&job->compute);
    photo_files_free(&job->files);
    photo_job_free_model(job);
}

bool photo_job_run(PhotoJob *job, PhotoVisit visit, void *context, Error *error) {
    // Originals can be large, so few of them wait.
    enum { MOST_ORIGINALS = 4 };
    int count = job->files.count, failures = 0;
    FeedOptions reading = {job->options.size, job->out != NULL, job->compute.threads, 1};
    if (job->out)
        reading.threads = reading.threads ? LESSER(reading.threads, MOST_ORIGINALS) : MOST_ORIGINALS;
    Feed *feed = feed_create(job->files.paths, count, job->model, &reading);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        Photo photo;
        log_progress((double)i / count, "%d of %d images", i, count);
        if (feed_next(feed, &photo, error)) {
            ok = visit(context, i, &photo, error);
            photo_free(&photo);
        } else if (count > 1) {
            log_note("error: %s", error->message);
            failures++;
        } else {
            ok = false;
        }
        if (ok && fflush(stdout) != 0)
            ok = FAIL(error, "the results could not be written to stdout");
    }
    log_progress_end();
    feed_free(feed);
    return ok && (!failures || FAIL(error, "%d of %d images could not be read", failures, count));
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
    return json_pack("{so si si so}", "file", json_text(job->files.paths[index]), "width", photo->letterbox.photo_width,
                     "height", photo->letterbox.photo_height, "detections", detections);
}

void photo_job_print(const PhotoJob *job, int index, const Photo *photo, Detections found) {
    log_progress_end();
    printf("%s (%dx%d): %d detection%s\n", job->files.paths[index], photo->letterbox.photo_width,
           photo->letterbox.photo_height, found.count, found.count == 1 ? "" : "s");
    for (const Detection *item = found.items; item < found.items + found.count; item++)
        printf("  %.3f  [%4.0f, %4.0f, %4.0f, %4.0f]  %s\n", item->score, item->box.left, item->box.top,
               item->box.right, item->box.bottom, job->model->class_names[item->class_index]);
}
