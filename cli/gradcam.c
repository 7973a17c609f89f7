#include "base/log.h"
#include "cli/command.h"
#include "cli/data_options.h"
#include "cli/models.h"
#include "cli/photo_job.h"
#include "cli/photo_lines.h"
#include "cli/scores.h"
#include "jobs/labelled.h"
#include "jobs/photos/heatmaps.h"

typedef struct {
    PhotoJob job;
    int split;
    OptionList others;
    char *names[MOST_VIEWERS];
    Heatmaps heat;
} Gradcam;

static json_t *map_json(const WrittenMap *written, bool labelled) {
    const Heatmap *map = &written->map;
    json_t *places = json_array(), *layers = json_array();
    for (int i = 0; i < written->count; i++)
        json_array_append_new(places, json_integer(written->places[i]));
    for (int i = 0; i < map->layer_count; i++)
        json_array_append_new(layers, json_text(map->layers[i]));
    json_t *entry = json_pack("{so so ss so so so s[ffff]}", "picture", json_text(written->picture), "array",
                              json_text(written->array), "method", method_words[written->method], "model",
                              json_text(written->viewer->path), "detections", places, "layers", layers, "extent",
                              map->extent.left, map->extent.top, map->extent.right, map->extent.bottom);
    if (labelled) {
        json_object_set_new(entry, "heat_in_boxes", json_measure(written->share.heat));
        json_object_set_new(entry, "area_in_boxes", json_real(written->share.area));
    }
    return entry;
}

static json_t *found_json(const Viewer *viewer) {
    return detections_json(viewer->search.model, viewer->selected, NULL);
}

static void report_json(const Heatmaps *heat) {
    json_t *compared = json_array(), *maps = json_array(), *sheets = json_array();
    for (const Viewer *viewer = heat->viewers + 1; viewer < heat->viewers + heat->viewer_count; viewer++)
        json_array_append_new(compared,
                              json_pack("{so so}", "model", json_text(viewer->path), "detections", found_json(viewer)));
    for (int i = 0; i < heat->map_count; i++) {
        json_array_append_new(maps, map_json(&heat->maps[i], heat->sample));
        if (heat->maps[i].sheet)
            json_array_append_new(sheets, json_text(heat->maps[i].sheet));
    }
    json_t *line = photo_json(&heat->tour->frame, heat->photo);
    json_object_update_new(line, json_pack("{so so so so}", "detections", found_json(heat->viewers), "compared",
                                           compared, "maps", maps, "sheets", sheets));
    print_json(line);
}

static void report_text(const Heatmaps *heat) {
    for (const Viewer *viewer = heat->viewers; viewer < heat->viewers + heat->viewer_count; viewer++) {
        if (heat->viewer_count > 1)
            printf("%s on ", viewer->name);
        photo_print(&heat->tour->frame, heat->photo, viewer->search.model, viewer->selected, NULL);
    }
    for (int i = 0; i < heat->map_count; i++) {
        const WrittenMap *written = &heat->maps[i];
        printf("  -> %s%s%s\n", written->picture, heat->sample ? "  " : "", heat->sample ? written->note : "");
        if (written->sheet)
            printf("  -> %s\n", written->sheet);
    }
}

static bool visit(void *context, Photo *photo, Error *error) {
    Gradcam *gradcam = context;
    if (!heatmaps_write(&gradcam->heat, photo, error))
        return false;
    log_progress_end();
    (gradcam->job.json ? report_json : report_text)(&gradcam->heat);
    return true;
}

static void print_means(const Heatmaps *heat, FILE *stream) {
    for (int method = 0; method < METHOD_COUNT; method++)
        for (const Viewer *viewer = heat->viewers; viewer < heat->viewers + heat->viewer_count; viewer++) {
            HeatShare sum = viewer->sums[method];
            int count = viewer->scored[method];
            if (count)
                fprintf(
                    stream,
                    "%s, %s: %.1f%% of the heat lies in the labelled boxes, which cover %.1f%% (means of %d map%s)\n",
                    viewer->name, method_names[method], 100 * sum.heat / count, 100 * sum.area / count, count,
                    count == 1 ? "" : "s");
        }
}

static bool open_models(Gradcam *gradcam, Parser *parser, Error *error) {
    const char *paths[MOST_VIEWERS] = {parser->arguments[0]};
    for (int i = 0; i < gradcam->others.count; i++)
        paths[i + 1] = gradcam->others.items[i];
    Heatmaps *heat = &gradcam->heat;
    heat->viewer_count = 1 + gradcam->others.count;
    models_name(paths, heat->viewer_count, gradcam->names);
    for (int i = 0; i < heat->viewer_count; i++) {
        heat->viewers[i] = (Viewer){.path = paths[i], .name = gradcam->names[i]};
        if (!photo_job_open_search(&gradcam->job, parser, paths[i], &heat->viewers[i].search, error))
            return false;
    }
    return true;
}

static bool open_labels(Heatmaps *heat, Error *error) {
    Dataset *dataset = data_open(heat->data, false, error);
    if (!dataset)
        return false;
    photo_labels_open(&heat->labels, dataset);
    return dataset_check_output(dataset, heat->tour->out, error);
}

static bool open_inputs(Gradcam *gradcam, Parser *parser, Error *error) {
    Heatmaps *heat = &gradcam->heat;
    const Compute *compute = &gradcam->job.compute;
    int image_count = parser->argument_count - 1;
    return open_models(gradcam, parser, error) && (!heat->data || open_labels(heat, error)) &&
           (image_count ? tour_open(heat->tour, parser->arguments + 1, image_count, error)
                        : heatmaps_open_split(heat, gradcam->split, error)) &&
           photo_job_open_device(&gradcam->job, error) &&
           heatmaps_start(heat, compute->device, compute->precision, error);
}

static bool parse(Gradcam *gradcam, Parser *parser, Error *error) {
    Heatmaps *heat = &gradcam->heat;
    int scope = PER_IMAGE;
    option_text(parser, "out", "DIR", &heat->tour->out, "the folder for the pictures and the raw maps (required)");
    option_choice(parser, "per", "image|class|detection", &scope, "what each map explains (default: image)");
    option_text(parser, "layer", "NAME", &heat->layer, "where to look (default: the input of each detection's head)");
    option_among(parser, "method", method_words, COUNT_OF(method_words), &heat->method,
                 "how to weigh the layer (default: gradcam)");
    option_list(parser, "compare", "MODEL", &gradcam->others, "show this model beside the first; may be repeated");
    option_text(parser, "data", "DATA", &heat->data,
                "measure the heat in its labelled boxes; with no IMAGE, on its --split");
    split_option(parser, &gradcam->split);
    photo_job_options(parser, &gradcam->job);
    if (!options_parse(parser, 1, -1, error))
        return false;
    heat->scope = (MapScope)scope;
    if (!heat->tour->out)
        return FAIL_USAGE(parser, error, "gradcam needs --out DIR");
    if (parser->argument_count == 1 && !heat->data)
        return FAIL_USAGE(parser, error, "gradcam needs images, or --data DATA");
    if (parser->argument_count > 1 && gradcam->split != SPLIT_UNCHOSEN)
        return FAIL_USAGE(parser, error, "--split chooses images from --data; leave it out, or the images");
    if (gradcam->others.count >= MOST_VIEWERS)
        return FAIL_USAGE(parser, error, "at most %d models can stand side by side", MOST_VIEWERS);
    return !gradcam->others.count || scope == PER_IMAGE ||
           FAIL_USAGE(parser, error,
                      "models differ in what they detect, so --compare takes no --per; --classes narrows it");
}

static bool run(Parser *parser, Error *error) {
    Gradcam gradcam = {.job.tour.stills_only = true, .heat.tour = &gradcam.job.tour};
    bool ok = parse(&gradcam, parser, error) && open_inputs(&gradcam, parser, error) &&
              tour_run(&gradcam.job.tour, &gradcam.heat.viewers->search, visit, &gradcam, error);
    print_means(&gradcam.heat, gradcam.job.json ? stderr : stdout);
    heatmaps_close(&gradcam.heat);
    for (int i = 0; i < MOST_VIEWERS; i++)
        free(gradcam.names[i]);
    photo_job_close(&gradcam.job);
    return ok;
}

const Command command_gradcam = {"gradcam", "MODEL IMAGE... --out DIR",
                                 "show what the detections rest on, as heat maps", run};
