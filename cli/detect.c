#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/depth.h"
#include "cli/photo_job.h"
#include "cli/saving.h"
#include "cli/tiling.h"
#include "data/draw.h"

typedef struct {
    PhotoJob job;
    TileOptions tiles;
    DepthJob depth;
    Saving saving;
    Detector *detector;
    Tiler *tiler;
    bool capped; // the source in hand has been warned of
    bool begun;  // a photo has been reported
    int without_depth;
} Detect;

// What there is to say of one photo.
typedef struct {
    Detections found;
    Pick *picks;         // one for each detection, or NULL
    const char *written; // the path of the picture, the video or the saved image; or NULL
} Result;

// What was looked for, so that `route --boxes` can tell "nobody there" from "nobody sought".
static json_t *search_json(const PhotoJob *job) {
    json_t *classes = json_array();
    for (int i = 0; i < job->model->graph.heads.class_count; i++)
        if (job->wanted[i])
            json_array_append_new(classes, json_text(job->model->class_names[i]));
    return json_pack("{so sf}", "classes", classes, "conf", job->confidence);
}

static void report_json(const Detect *detect, int index, const Photo *photo, const Result *result) {
    const PhotoJob *job = &detect->job;
    json_t *line = photo_job_json(job, index, photo, result->found);
    for (int i = 0; result->picks && i < result->found.count; i++)
        pick_add_json(&result->picks[i], json_array_get(json_object_get(line, "detections"), (size_t)i));
    const char *key = detect->saving.folder ? "saved" : job->frame.timed ? "video" : "picture";
    if (result->written)
        json_object_set_new(line, key, json_text(result->written));
    if (tiler_lost_score(detect->tiler) > 0)
        json_object_set_new(line, "missing_under", json_real(tiler_lost_score(detect->tiler)));
    if (!detect->begun)
        json_object_set_new(line, "search", search_json(job));
    log_progress_end();
    print_json(line);
}

static void report_text(const Detect *detect, int index, const Photo *photo, const Result *result) {
    const PhotoJob *job = &detect->job;
    photo_job_print_count(job, index, photo, result->found.count);
    for (int i = 0; i < result->found.count; i++) {
        photo_job_print_detection(job, &result->found.items[i]);
        if (result->picks)
            pick_print(&result->picks[i]);
        putchar('\n');
    }
    if (result->written && (job->frame.first || detect->saving.folder))
        printf("  -> %s\n", result->written);
}

static bool write_and_report(Detect *detect, int index, Photo *photo, Result *result, Error *error) {
    PhotoJob *job = &detect->job;
    if (detect->saving.style != SAVE_NOTHING) {
        result->written = saving_add(&detect->saving, job, index, photo, result->found, error);
    } else if (job->out) {
        draw_detections(&photo->original, result->found.items, result->found.count, job->model->class_names);
        result->written = photo_job_write(job, index, "boxes", &photo->original, error);
    }
    if (job->out && !result->written)
        return false;
    (job->json ? report_json : report_text)(detect, index, photo, result);
    detect->begun = true;
    return true;
}

static void warn_of_limit(Detect *detect) {
    const PhotoJob *job = &detect->job;
    float score = tiler_lost_score(detect->tiler);
    bool tiled = tiles_wanted(&detect->tiles);
    detect->capped &= !job->frame.first;
    if (score > 0 && !detect->capped)
        log_warning("%s: %s the limit of %d detections, so those that score under %.3f may be missing; give %s",
                    job->frame.source, tiled ? "a tile has reached" : "has reached",
                    job->options.settings.most_detections, score, tiled ? "a smaller --tile-size" : "--tile");
    detect->capped |= score > 0;
}

// A photo without usable depth is treated as one that cannot be read.
static bool pass_over(Detect *detect, const Error *error) {
    if (detect->job.files.count == 1)
        return false;
    log_note("error: %s", error->message);
    detect->without_depth++;
    return true;
}

static bool visit(void *context, int index, Photo *photo, Error *error) {
    Detect *detect = context;
    PhotoJob *job = &detect->job;
    Result result = {0};
    if (!tiler_run(detect->tiler, photo, job->frame.source, &result.found, error))
        return false;
    warn_of_limit(detect);
    Detection *selected = photo_job_select(job, result.found, &result.found.count);
    result.found.items = selected;
    if (detect->depth.given)
        result.picks = depth_locate(&detect->depth, &job->files, index, result.found, error);
    bool ok = detect->depth.given && !result.picks ? pass_over(detect, error)
                                                   : write_and_report(detect, index, photo, &result, error);
    free(result.picks);
    free(selected);
    return ok;
}

static bool parse(Detect *detect, Parser *parser, Error *error) {
    PhotoJob *job = &detect->job;
    option_text(parser, "out", "DIR", &job->out, "write each image and video with its boxes drawn into this folder");
    saving_option(parser, &detect->saving);
    tile_options(parser, &detect->tiles);
    depth_options(parser, &detect->depth);
    photo_job_options(parser, job);
    return options_parse(parser, 2, -1, error) && tiles_check_usage(&detect->tiles, parser, error) &&
           depth_check_usage(&detect->depth, parser, error) && saving_check(&detect->saving, job->out, parser, error);
}

static bool prepare(Detect *detect, Parser *parser, Error *error) {
    PhotoJob *job = &detect->job;
    job->originals = tiles_wanted(&detect->tiles);
    if (!photo_job_open(job, parser, error) || !depth_open(&detect->depth, &job->files, error))
        return false;
    detect->detector = detector_create(job->compute.device, job->model, &job->options, error);
    if (!detect->detector)
        return false;
    detect->tiler =
        tiler_create(detect->detector, job->model, &job->options, tiling_chosen(&detect->tiles, job->options.size),
                     job->compute.device->inference_batch);
    saving_open(&detect->saving, job, parser->arguments[0]);
    return true;
}

static bool run(Parser *parser, Error *error) {
    Detect detect = {.job = {.compute = {.int8 = INT8_OFFERED}}};
    if (!parse(&detect, parser, error))
        return false;
    bool ok = prepare(&detect, parser, error) && photo_job_run(&detect.job, visit, &detect, error);
    Error later;
    ok = saving_close(&detect.saving, ok ? error : &later) && ok;
    if (ok && detect.without_depth)
        ok = FAIL(error, "%d of %d images have no usable depth", detect.without_depth, detect.job.files.count);
    tiler_free(detect.tiler);
    detector_free(detect.detector);
    depth_close(&detect.depth);
    photo_job_close(&detect.job);
    return ok;
}

const Command command_detect = {"detect", "MODEL INPUT...", "find objects in images, videos, cameras and streams", run};
