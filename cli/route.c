#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/photo_job.h"
#include "cli/photo_lines.h"
#include "cli/route_report.h"
#include "jobs/route/boxes.h"
#include "jobs/route/picture.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *boxes, *trunks, *obstacles;
    bool blind;
    PhotoCamera camera;
    PhotoJob job;
    RouteOptions options;

    RouteState state;
    Detector *detector;
    RouteRole *roles;
} Router;

static void reword(Parser *parser, const char *name, const char *help) {
    for (int i = 0; i < parser->option_count; i++)
        if (strcmp(parser->options[i].name, name) == 0)
            parser->options[i].help = help;
}

static bool check_options(const Router *router, Parser *parser, Error *error) {
    if (router->boxes ? parser->argument_count > 0 : parser->argument_count < 2)
        return FAIL_USAGE(parser, error, "route takes either MODEL INPUT... or --boxes FILE");
    if (router->boxes && router->job.tour.out)
        return FAIL_USAGE(parser, error, "--boxes opens no images, so --out has none to draw on");
    if (router->job.classes)
        return FAIL_USAGE(parser, error, "--classes could hide people from the route; use --trunks and --obstacles");
    if (!router->camera.given && (router->options.camera_height > 0 || !isnan(router->options.pitch)))
        return FAIL_USAGE(parser, error, "--height and --pitch need --intrinsics");
    return true;
}

static bool parse(Router *router, Parser *parser, Error *error) {
    RouteOptions *options = &router->options;
    *options = route_defaults();
    int fit = (int)options->fit;
    double height = 0, pitch = NAN, margin = options->margin, smoothing = options->smoothing, hold = options->hold,
           obstacle_confidence = options->obstacle_confidence;
    option_text(parser, "boxes", "FILE", &router->boxes, "read the lines of detect --json instead; - is stdin");
    option_text(parser, "out", "DIR", &router->job.tour.out,
                "write each input with its corridor drawn into this folder");
    option_choice(parser, "fit", "feet|centres", &fit, "the points that the rows go through (default: feet)");
    camera_option(parser, &router->camera);
    option_number(parser, "height", &height, 0.05, 20, "the camera's, in metres; gives the offset");
    option_number(parser, "pitch", &pitch, -60, 60, "the camera's, in degrees downwards; checks the rows' horizon");
    option_text(parser, "trunks", "A,B", &router->trunks, "the classes that make the rows (default: trunk)");
    option_text(parser, "obstacles", "A,B", &router->obstacles, "classes that block, besides person and obstacle");
    option_number(parser, "obstacle-conf", &obstacle_confidence, 0.01, MOST_OBSTACLE_CONFIDENCE,
                  "the least score of an obstacle (default: 0.1)");
    option_number(parser, "margin", &margin, 0, 10, "how near the corridor blocks it, in its widths (default: 0.2)");
    option_number(parser, "smooth", &smoothing, 0, 2, "the time constant over frames, in seconds (default: 0.15)");
    option_number(parser, "hold", &hold, 0, 60, "seconds for which blocked outlasts its cause (default: 0.5)");
    option_flag(parser, "blind", &router->blind, "accept a model that cannot see people");
    photo_job_options(parser, &router->job);
    reword(parser, "conf", "the least score of a trunk (default: 0.25)");
    reword(parser, "classes", "not for routes; see --trunks and --obstacles");
    if (!options_parse(parser, 0, -1, error) || !camera_option_read(parser, &router->camera, error))
        return false;
    *options = (RouteOptions){.fit = (RouteFit)fit,
                              .trunk_confidence = (float)router->job.confidence,
                              .obstacle_confidence = (float)fmin(obstacle_confidence, router->job.confidence),
                              .margin = (float)margin,
                              .smoothing = (float)smoothing,
                              .hold = (float)hold,
                              .intrinsics = router->camera.intrinsics,
                              .camera_height = (float)height,
                              .pitch = (float)pitch};
    router->job.confidence = options->obstacle_confidence;
    return check_options(router, parser, error);
}

static bool steer(Router *router, const RouteFrame *frame, bool first, const char *source, Route *route, Error *error) {
    if (first)
        router->state = (RouteState){0};
    *route = route_find(&router->options, &router->state, frame);
    return photo_camera_check_size(&router->camera, source, frame->width, frame->height, error);
}

static void report(const Router *router, json_t *source, const Route *route, const char *picture) {
    json_t *line = route_json(source, route);
    if (router->blind)
        json_object_set_new(line, "blind", json_true());
    if (picture)
        json_object_set_new(line, router->job.tour.frame.timed ? "video" : "picture", json_text(picture));
    log_progress_end();
    if (router->job.json)
        print_json(json_incref(line));
    else
        route_print(line, route);
    if (picture && !router->job.json && router->job.tour.frame.first)
        printf("  -> %s\n", picture);
    json_decref(line);
}

static bool visit(void *context, Photo *photo, Error *error) {
    Router *router = context;
    PhotoJob *job = &router->job;
    Detections found;
    if (!detector_run(router->detector, photo, &found, error))
        return false;
    RouteFrame frame = {.detections = found.items,
                        .count = found.count,
                        .roles = router->roles,
                        .width = photo->letterbox.photo_width,
                        .height = photo->letterbox.photo_height,
                        .timed = job->tour.frame.timed,
                        .time = job->tour.frame.time,
                        .missing_under = detections_missing_under(found, &job->search.options.settings)};
    Route route;
    if (!steer(router, &frame, job->tour.frame.first, job->tour.frame.source, &route, error))
        return false;
    const char *picture = NULL;
    if (job->tour.out) {
        route_draw(&photo->original, &route, &router->options, &frame, job->search.model->class_names);
        picture = tour_write(&job->tour, "route", &photo->original, error);
        if (!picture)
            return false;
    }
    json_t *source = photo_json(&job->tour.frame, photo);
    report(router, source, &route, picture);
    json_decref(source);
    return true;
}

static bool assign_roles(Router *router, const char *path, Error *error) {
    const Model *model = router->job.search.model;
    int count = model->graph.heads.class_count, ignored = 0;
    router->roles = NEW(RouteRole, count);
    if (!route_roles(model->class_names, count, router->trunks, router->obstacles, router->blind, router->roles,
                     error)) {
        Error cause = *error;
        return FAIL(error, "%s: %s (see --trunks, --obstacles and --blind; 'espalier info' lists its classes)", path,
                    cause.message);
    }
    const char *example = NULL;
    for (int i = count - 1; i >= 0; i--)
        if (router->roles[i] == ROLE_NONE) {
            example = model->class_names[i];
            ignored++;
        }
    if (ignored)
        log_note("Classes that neither make rows nor block: %d, such as '%s'. See --obstacles.", ignored, example);
    return true;
}

static bool route_photos(Router *router, Parser *parser, Error *error) {
    PhotoJob *job = &router->job;
    if (photo_job_open(job, parser, error) && assign_roles(router, parser->arguments[0], error))
        router->detector = detector_create(job->compute.device, job->search.model, &job->search.options, error);
    bool ok = router->detector && tour_run(&job->tour, &job->search, visit, router, error);
    detector_free(router->detector);
    free(router->roles);
    photo_job_close(job);
    return ok;
}

static bool route_boxes(Router *router, Error *error) {
    BoxReader reader = {.trunks = router->trunks,
                        .obstacles = router->obstacles,
                        .blind = router->blind,
                        .obstacle_confidence = router->options.obstacle_confidence};
    bool ok = boxes_open(&reader, router->boxes, error) && boxes_next(&reader, error);
    while (ok && reader.record) {
        const char *file = json_string_value(json_object_get(reader.record, "file"));
        Route route;
        ok = steer(router, &reader.frame, reader.first, file ? file : reader.name, &route, error);
        if (ok)
            report(router, reader.record, &route, NULL);
        ok = ok && (fflush(stdout) == 0 || FAIL(error, "the results could not be written to stdout")) &&
             boxes_next(&reader, error);
    }
    boxes_close(&reader);
    return ok;
}

static bool run(Parser *parser, Error *error) {
    Router router = {.job = {.compute = {.int8 = INT8_OFFERED}}};
    if (!parse(&router, parser, error))
        return false;
    if (router.blind)
        log_warning("with --blind, ok does not mean that nobody is in the way");
    return router.boxes ? route_boxes(&router, error) : route_photos(&router, parser, error);
}

const Command command_route = {"route", "MODEL INPUT...", "find the way between two rows of trees, and who blocks it",
                               run};
