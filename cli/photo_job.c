#include "cli/photo_job.h"

void photo_job_options(Parser *parser, PhotoJob *job) {
    DetectSettings defaults = detector_defaults(0, TYPE_F32).settings;
    job->confidence = defaults.confidence;
    job->iou = defaults.iou;
    option_text(parser, "classes", "A,B", &job->classes, "keep only the classes with these names (default: all)");
    option_number(parser, "conf", &job->confidence, 0, 1, "the least score of a detection (default: 0.25)");
    option_number(parser, "iou", &job->iou, 0, 1, "the overlap above which NMS drops a box (default: 0.45)");
    option_integer(parser, "size", &job->size, 1, MOST_INPUT_SIDE, "the input's long side (default: the model's)");
    option_flag(parser, "json", &job->json, "print a line of JSON for each image or frame");
    compute_options(parser, &job->compute);
}

bool photo_job_open_search(const PhotoJob *job, Parser *parser, const char *path, Search *search, Error *error) {
    if (video_kind(path) != VIDEO_NONE) // and its address is not repeated, as it may hold a password
        return FAIL_USAGE(parser, error, "the model comes first, and the video after it");
    if (!search_open(search, path, job->size, error))
        return false;
    search->options.settings.confidence = (float)job->confidence;
    search->options.settings.iou = (float)job->iou;
    parser->misused = job->classes && !search_narrow(search, job->classes, error);
    return !parser->misused;
}

bool photo_job_open_device(PhotoJob *job, Error *error) {
    bool ok = compute_open(&job->compute, error);
    job->tour.threads = job->compute.threads;
    job->tour.on_gpu = job->compute.on_gpu;
    return ok;
}

bool photo_job_open(PhotoJob *job, Parser *parser, Error *error) {
    const char *path = parser->arguments[0];
    bool ok = photo_job_open_search(job, parser, path, &job->search, error) &&
              tour_open(&job->tour, parser->arguments + 1, parser->argument_count - 1, error) &&
              photo_job_open_device(job, error) && compute_adopt(&job->compute, job->search.model, path, error);
    job->search.options.precision = job->compute.precision;
    return ok;
}

void photo_job_close(PhotoJob *job) {
    compute_close(&job->compute);
    tour_close(&job->tour);
    search_close(&job->search);
}

void camera_option(Parser *parser, PhotoCamera *camera) {
    option_text(parser, "intrinsics", "FX,FY,CX,CY", &camera->given,
                "the camera's focal lengths and centre in pixels, or a JSON file of them");
}

bool camera_option_read(Parser *parser, PhotoCamera *camera, Error *error) {
    bool ok = photo_camera_read(camera, error);
    parser->misused = !ok && !camera->is_file;
    return ok;
}
