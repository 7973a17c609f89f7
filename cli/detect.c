#include "base/log.h"
#include "cli/command.h"
#include "cli/photo_job.h"
#include "cli/photo_lines.h"
#include "cli/tiling.h"
#include "data/draw.h"
#include "jobs/photos/depth.h"
#include "jobs/photos/saving.h"

enum { SAVE_NOTHING = -1 };

typedef struct {
    PhotoJob job;
    TileOptions tiles;
    DepthJob depth;
    int save; // a LabelStyle, or SAVE_NOTHING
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
    for (int i = 0; i < job->search.model->graph.heads.class_count; i++)
        if (job->search.wanted[i])
            json_array_append_new(classes, json_text(job->search.model->class_names[i]));
    return json_pack("{so sf}", "classes", classes, "conf", job->confidence);
}

static void report_json(const Detect *detect, const Photo *photo, const Result *result) {
    const PhotoJob *job = &detect->job;
    json_t *line = photo_json(&job->tour.frame, photo);
    json_object_set_new(line, "detections", detections_json(job->search.model, result->found, result->picks));
    const char *key = detect->save != SAVE_NOTHING ? "saved" : job->tour.frame.timed ? "video" : "picture";
    if (result->written)
        json_object_set_new(line, key, json_text(result->written));
    if (tiler_lost_score(detect->tiler) > 0)
        json_object_set_new(line, "missing_under", json_real(tiler_lost_score(detect->tiler)));
    if (!detect->begun)
        json_object_set_new(line, "search", search_json(job));
    log_progress_end();
    print_json(line);
}

static void report_text(const Detect *detect, const Photo *photo, const Result *result) {
    const PhotoJob *job = &detect->job;
    photo_print(&job->tour.frame, photo, job->search.model, result->found, result->picks);
    if (result->written && (job->tour.frame.first || detect->save != SAVE_NOTHING))
        printf("  -> %s\n", result->written);
}

static bool write_and_report(Detect *detect, Photo *photo, Result *result, Error *error) {
    PhotoJob *job = &detect->job;
    if (detect->save != SAVE_NOTHING) {
        result->written = saving_add(&detect->saving, &job->tour, photo, result->found, error);
    } else if (job->tour.out) {
        draw_detections(&photo->original, result->found.items, result->found.count, job->search.model->class_names);
        result->written = tour_write(&job->tour, "boxes", &photo->original, error);
    }
    if (job->tour.out && !result->written)
        return false;
    (job->json ? report_json : report_text)(detect, photo, result);
    detect->begun = true;
    return true;
}

static void warn_of_limit(Detect *detect) {
    const PhotoJob *job = &detect->job;
    float score = tiler_lost_score(detect->tiler);
    bool tiled = tiles_wanted(&detect->tiles);
    detect->capped &= !job->tour.frame.first;
    if (score > 0 && !detect->capped)
        log_warning("%s: %s the limit of %d detections, so those that score under %.3f may be missing; give %s",
                    job->tour.frame.source, tiled ? "a tile has reached" : "has reached",
                    job->search.options.settings.most_detections, score, tiled ? "a smaller --tile-size" : "--tile");
    detect->capped |= score > 0;
}

static bool visit(void *context, Photo *photo, Error *error) {
    Detect *detect = context;
    const Tour *tour = &detect->job.tour;
    Detections found;
    if (!tiler_run(detect->tiler, photo, tour->frame.source, &found, error))
        return false;
    warn_of_limit(detect);
    Result result = {.found = search_select(&detect->job.search, found)};
    if (detect->depth.given)
        result.picks = depth_locate(&detect->depth, &tour->files, tour->frame.index, result.found, error);
    bool ok = detect->depth.given && !result.picks ? tour_pass_over(tour, &detect->without_depth, error)
                                                   : write_and_report(detect, photo, &result, error);
    free(result.picks);
    return ok;
}

static bool check_depth(DepthJob *depth, Parser *parser, Error *error) {
    if (!depth->given && (depth->camera.given || depth->scale))
        return FAIL_USAGE(parser, error, "--intrinsics and --depth-scale need --depth");
    if (depth->given && !depth->camera.given)
        return FAIL_USAGE(parser, error, "--depth needs --intrinsics FX,FY,CX,CY: those of the colour camera");
    depth->scale = depth->scale ? depth->scale : 0.001;
    return camera_option_read(parser, &depth->camera, error);
}

static bool check_saving(const char *out, Parser *parser, Error *error) {
    return out ? saving_check_folder(out, parser->arguments + 1, parser->argument_count - 1, error)
               : FAIL_USAGE(parser, error, "--save needs --out, a new folder for the images and their labels");
}

static bool parse(Detect *detect, Parser *parser, Error *error) {
    Tour *tour = &detect->job.tour;
    option_text(parser, "out", "DIR", &tour->out, "write each image and video with its boxes drawn into this folder");
    option_choice(parser, "save", "voc|yolo|coco", &detect->save,
                  "fill --out with the images and their boxes as labels, instead of drawing them");
    tile_options(parser, &detect->tiles);
    option_text(parser, "depth", "FILE|DIR", &detect->depth.given,
                "add positions in metres, from an aligned 16-bit depth PNG or a folder of them");
    option_number(parser, "depth-scale", &detect->depth.scale, 1e-6, 0.1, "metres in a unit of depth (default: 0.001)");
    camera_option(parser, &detect->depth.camera);
    photo_job_options(parser, &detect->job);
    return options_parse(parser, 2, -1, error) && tiles_check_usage(&detect->tiles, parser, error) &&
           check_depth(&detect->depth, parser, error) &&
           (detect->save == SAVE_NOTHING || check_saving(tour->out, parser, error));
}

static bool prepare(Detect *detect, Parser *parser, Error *error) {
    PhotoJob *job = &detect->job;
    const Search *search = &job->search;
    job->tour.originals = tiles_wanted(&detect->tiles);
    if (!photo_job_open(job, parser, error) || !depth_open(&detect->depth, &job->tour.files, error))
        return false;
    detect->detector = detector_create(job->compute.device, search->model, &search->options, error);
    if (!detect->detector)
        return false;
    detect->tiler =
        tiler_create(detect->detector, search->model, &search->options,
                     tiling_chosen(&detect->tiles, search->options.size), job->compute.device->inference_batch);
    if (detect->save != SAVE_NOTHING)
        saving_open(&detect->saving, (LabelStyle)detect->save, search, parser->arguments[0]);
    return true;
}

static bool run(Parser *parser, Error *error) {
    Detect detect = {.job = {.compute = {.int8 = INT8_OFFERED}}, .save = SAVE_NOTHING};
    if (!parse(&detect, parser, error))
        return false;
    bool ok = prepare(&detect, parser, error) && tour_run(&detect.job.tour, &detect.job.search, visit, &detect, error);
    Error later;
    ok = saving_close(&detect.saving, ok ? error : &later) && ok;
    if (ok && detect.without_depth)
        ok = FAIL(error, "%d of %d images have no usable depth", detect.without_depth, detect.job.tour.files.count);
    tiler_free(detect.tiler);
    detector_free(detect.detector);
    depth_close(&detect.depth);
    photo_job_close(&detect.job);
    return ok;
}

const Command command_detect = {"detect", "MODEL INPUT...", "find objects in images, videos, cameras and streams", run};
