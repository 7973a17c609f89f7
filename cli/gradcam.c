#include "infer/gradcam.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/labelled.h"
#include "cli/models.h"
#include "cli/photo_job.h"
#include "cli/photo_labels.h"
#include "nn/formats/model_file.h"
#include "train/classes.h"

#include <math.h>
#include <string.h>

typedef enum { PER_IMAGE, PER_CLASS, PER_DETECTION } Scope;

enum { MOST_VIEWERS = 8 };

static const char *const method_words[METHOD_COUNT] = {"gradcam", "layercam", "hirescam"};
static const char *const method_names[METHOD_COUNT] = {"Grad-CAM", "LayerCAM", "HiResCAM"};

// One of the models. Its job is a copy of the command's, with its own model, size and wanted classes.
typedef struct {
    PhotoJob job;
    Explainer *explainer;
    Detections found;             // in the photo in hand, of every class
    HeatShare sums[METHOD_COUNT]; // over the maps that have heat and labels
    int scored[METHOD_COUNT];
} Viewer;

typedef struct {
    PhotoJob job;
    int scope, method; // METHOD_COUNT for all
    const char *layer, *data;
    OptionList others;
    const char *paths[MOST_VIEWERS];
    char *names[MOST_VIEWERS];
    Viewer viewers[MOST_VIEWERS];
    int viewer_count;
    PhotoLabels labels;

    // The photo in hand.
    int index;
    const Photo *photo;
    const Sample *sample; // or NULL
    json_t *line;
    Gallery sheet; // of the group in hand
} Gradcam;

// Detections with equal numbers share a map; NONE is in no map.
static int group_of(const Gradcam *gradcam, const Viewer *viewer, int detection) {
    int class_index = viewer->found.items[detection].class_index;
    if (!viewer->job.wanted[class_index])
        return NONE;
    return gradcam->scope == PER_IMAGE ? 0 : gradcam->scope == PER_CLASS ? class_index : detection;
}

// The detections that one map explains, and the labelled boxes that it is held against.
typedef struct {
    Viewer *viewer;
    bool *chosen; // for each that was found
    Detection *items;
    int count;
    json_t *places; // among those that are reported
    Box *boxes;
    int box_count;
} Members;

static Members members_of(const Gradcam *gradcam, Viewer *viewer, int group) {
    Detections found = viewer->found;
    Members members = {viewer, NEW(bool, found.count), NEW(Detection, found.count), 0, json_array(), NULL, 0};
    int class_count = viewer->job.model->graph.heads.class_count;
    bool *classes = NEW(bool, class_count);
    for (int i = 0, place = 0; i < found.count; i++) {
        members.chosen[i] = group_of(gradcam, viewer, i) == group;
        if (members.chosen[i]) {
            members.items[members.count++] = found.items[i];
            classes[found.items[i].class_index] = true;
            json_array_append_new(members.places, json_integer(place));
        }
        place += group_of(gradcam, viewer, i) != NONE;
    }
    if (gradcam->sample)
        members.boxes = photo_labels_boxes(&gradcam->labels, gradcam->sample, viewer->job.model->class_names,
                                           gradcam->scope == PER_IMAGE ? viewer->job.wanted : classes, class_count,
                                           &members.box_count);
    free(classes);
    return members;
}

static void members_free(Members *members) {
    free(members->chosen);
    free(members->items);
    free(members->boxes);
    json_decref(members->places);
}

// The path of a PNG file, which the caller frees. `number` tells models apart, unless it is 0.
static char *picture_path(Gradcam *gradcam, const Members *members, const char *word, int number, Error *error) {
    const char *name = members->count ? members->viewer->job.model->class_names[members->items->class_index] : "";
    int place = (int)json_integer_value(json_array_get(members->places, 0)) + 1;
    char *label = gradcam->scope == PER_DETECTION ? text_format("%s-%d-%s", word, place, name)
                  : gradcam->scope == PER_CLASS   ? text_format("%s-%s", word, name)
                  : number                        ? text_format("%s-model%d", word, number)
                                                  : text_copy(word);
    char *path = photo_files_output(&gradcam->job.files, gradcam->index, label, "png", error);
    free(label);
    return path;
}

static char *path_beside(const char *picture, const char *extension) {
    return text_format("%.*s%s", (int)(strlen(picture) - strlen("png")), picture, extension);
}

// What became of one map.
typedef struct {
    Heatmap map;
    Method method;
    HeatShare share; // with a sample
    char *picture, *array, *note;
} Result;

static void report(Gradcam *gradcam, const Members *members, const Result *result) {
    const Heatmap *map = &result->map;
    if (members->count && heatmap_peak(map) == 0)
        log_warning("%s: is blank: this layer holds no evidence for these detections; try another --layer",
                    result->picture);
    if (!gradcam->job.json)
        printf("  -> %s%s%s\n", result->picture, gradcam->sample ? "  " : "", gradcam->sample ? result->note : "");
    json_t *layers = json_array();
    for (int i = 0; i < map->layer_count; i++)
        json_array_append_new(layers, json_text(map->layers[i]));
    json_t *entry =
        json_pack("{so so ss so sO so s[ffff]}", "picture", json_text(result->picture), "array",
                  json_text(result->array), "method", method_words[result->method], "model",
                  json_text(gradcam->paths[members->viewer - gradcam->viewers]), "detections", members->places,
                  "layers", layers, "extent", map->extent.left, map->extent.top, map->extent.right, map->extent.bottom);
    if (gradcam->sample) {
        json_object_set_new(entry, "heat_in_boxes",
                            isnan(result->share.heat) ? json_null() : json_real(result->share.heat));
        json_object_set_new(entry, "area_in_boxes", json_real(result->share.area));
    }
    json_array_append_new(json_object_get(gradcam->line, "maps"), entry);
}

static void score(const Gradcam *gradcam, const Members *members, Result *result) {
    const Image *photo = &gradcam->photo->original;
    result->share = heatmap_share(&result->map, photo->width, photo->height, members->boxes, members->box_count);
    result->note = gradcam->sample ? heat_share_text(result->share) : text_format("%d found", members->count);
    if (!members->box_count || isnan(result->share.heat))
        return;
    members->viewer->sums[result->method].heat += result->share.heat;
    members->viewer->sums[result->method].area += result->share.area;
    members->viewer->scored[result->method]++;
}

static bool add_to_sheet(Gradcam *gradcam, const Members *members, const Result *result, Error *error) {
    char *title =
        text_format(ISOLATED ", %s", gradcam->names[members->viewer - gradcam->viewers], method_names[result->method]);
    Exhibit exhibit = {.photo = &gradcam->photo->original,
                       .title = title,
                       .note = result->note,
                       .detections = members->items,
                       .detection_count = members->count,
                       .class_names = members->viewer->job.model->class_names,
                       .outlines = members->boxes,
                       .outline_count = members->box_count};
    bool ok = gradcam->sheet.columns == 1 || heatmap_exhibit(&result->map, exhibit, &gradcam->sheet, error);
    free(title);
    return ok;
}

static bool write_map(Gradcam *gradcam, const Members *members, Method method, Error *error) {
    const Viewer *viewer = members->viewer;
    int number = gradcam->viewer_count > 1 ? (int)(viewer - gradcam->viewers) + 1 : 0;
    Result result = {.method = method, .picture = picture_path(gradcam, members, method_words[method], number, error)};
    bool ok = result.picture && explainer_map(viewer->explainer, method, members->chosen, &result.map, error);
    if (ok) {
        result.array = path_beside(result.picture, "npy");
        score(gradcam, members, &result);
        ok = heatmap_write_picture(&result.map, &gradcam->photo->original, (Detections){members->items, members->count},
                                   viewer->job.model->class_names, result.picture, error) &&
             heatmap_write_array(&result.map, result.array, error) && add_to_sheet(gradcam, members, &result, error);
    }
    if (ok)
        report(gradcam, members, &result);
    free(result.map.values);
    free(result.picture);
    free(result.array);
    free(result.note);
    return ok;
}

static bool write_sheet(Gradcam *gradcam, const Members *members, Error *error) {
    char *picture = picture_path(gradcam, members, "compare", 0, error);
    if (!picture)
        return false;
    char *drawing = path_beside(picture, "svg");
    Figure figure = gallery_figure(&gradcam->sheet);
    bool ok = figure_write(figure, picture, error) && figure_write(figure, drawing, error);
    json_array_append_new(json_object_get(gradcam->line, "sheets"), json_text(picture));
    if (ok && !gradcam->job.json)
        printf("  -> %s\n", picture);
    free(drawing);
    free(picture);
    return ok;
}

static bool explain_group(Gradcam *gradcam, int group, Error *error) {
    Members members[MOST_VIEWERS] = {0};
    for (int i = 0; i < gradcam->viewer_count; i++)
        members[i] = members_of(gradcam, &gradcam->viewers[i], group);
    bool ok = true, wanted = members->count || gradcam->scope == PER_IMAGE;
    for (int method = 0; wanted && method < METHOD_COUNT; method++)
        for (int i = 0; ok && i < gradcam->viewer_count; i++)
            ok = (gradcam->method != method && gradcam->method != METHOD_COUNT) ||
                 write_map(gradcam, &members[i], method, error);
    ok = ok && (!gradcam->sheet.count || write_sheet(gradcam, members, error));
    gallery_free(&gradcam->sheet);
    for (int i = 0; i < gradcam->viewer_count; i++)
        members_free(&members[i]);
    return ok;
}

// The first model's detections start the photo's line, and the others' join it.
static bool look(Gradcam *gradcam, int number, Error *error) {
    Viewer *viewer = &gradcam->viewers[number];
    const PhotoJob *job = &viewer->job;
    const char *path = job->files.paths[gradcam->index];
    Photo own = {0};
    bool ok = (!number || photo_read(path, job->model, job->options.size, false, &own, error)) &&
              explainer_look(viewer->explainer, number ? &own : gradcam->photo, &viewer->found, error);
    photo_free(&own);
    if (!ok)
        return false;
    Detections reported;
    Detection *selected = photo_job_select(job, viewer->found, &reported.count);
    reported.items = selected;
    if (!reported.count)
        log_warning("%s: nothing was detected by %s, so there is nothing to explain; try a lower --conf", path,
                    gradcam->names[number]);
    json_t *line = photo_job_json(job, gradcam->index, gradcam->photo, reported);
    if (number)
        json_array_append_new(json_object_get(gradcam->line, "compared"),
                              json_pack("{so sO}", "model", json_text(gradcam->paths[number]), "detections",
                                        json_object_get(line, "detections")));
    else
        json_object_update_missing(gradcam->line, line);
    if (!job->json && gradcam->viewer_count > 1)
        printf("%s on ", gradcam->names[number]);
    if (!job->json)
        photo_job_print(job, gradcam->index, gradcam->photo, reported);
    json_decref(line);
    free(selected);
    return true;
}

static bool visit(void *context, int index, Photo *photo, Error *error) {
    Gradcam *gradcam = context;
    const PhotoJob *job = &gradcam->job;
    gradcam->index = index;
    gradcam->photo = photo;
    gradcam->sample = gradcam->data ? photo_labels_find(&gradcam->labels, job->files.paths[index]) : NULL;
    if (gradcam->data && !gradcam->sample)
        log_warning("%s: is not one of the images of %s, so it has no labels", job->files.paths[index], gradcam->data);
    gradcam->line = json_pack("{s[] s[] s[]}", "compared", "maps", "sheets");
    log_progress_end();
    bool ok = true;
    for (int i = 0; ok && i < gradcam->viewer_count; i++)
        ok = look(gradcam, i, error);
    int groups[] = {1, gradcam->viewers->job.model->graph.heads.class_count, gradcam->viewers->found.count};
    for (int group = 0; ok && group < groups[gradcam->scope]; group++)
        ok = explain_group(gradcam, group, error);
    if (ok && job->json)
        print_json(json_incref(gradcam->line));
    json_decref(gradcam->line);
    return ok;
}

static void print_means(const Gradcam *gradcam) {
    for (int method = 0; method < METHOD_COUNT; method++)
        for (int i = 0; i < gradcam->viewer_count; i++) {
            HeatShare sum = gradcam->viewers[i].sums[method];
            int count = gradcam->viewers[i].scored[method];
            if (count)
                fprintf(
                    gradcam->job.json ? stderr : stdout,
                    "%s, %s: %.1f%% of the heat lies in the labelled boxes, which cover %.1f%% (means of %d map%s)\n",
                    gradcam->names[i], method_names[method], 100 * sum.heat / count, 100 * sum.area / count, count,
                    count == 1 ? "" : "s");
        }
}

// Without images on the command line, they are those of the data's validation split.
static bool list_photos(Gradcam *gradcam, const Parser *parser, int split, Error *error) {
    PhotoJob *job = &gradcam->job;
    Dataset *dataset = gradcam->labels.dataset;
    if (parser->argument_count > 1)
        return photo_files_list(&job->files, parser->arguments + 1, parser->argument_count - 1, job->out, error);
    Model *models[MOST_VIEWERS];
    for (int i = 0; i < gradcam->viewer_count; i++)
        models[i] = gradcam->viewers[i].job.model;
    Subset samples;
    bool ok = split_shared(dataset, models, gradcam->viewer_count, &split, &samples, error);
    char **paths = NEW(char *, samples.count);
    for (int i = 0; i < samples.count; i++)
        paths[i] = dataset->samples[samples.indices[i]].path;
    ok = ok && photo_files_list(&job->files, paths, samples.count, job->out, error);
    free(paths);
    free(samples.indices);
    return ok;
}

static bool open_inputs(Gradcam *gradcam, Parser *parser, int split, Error *error) {
    PhotoJob *job = &gradcam->job;
    for (int i = 0; i <= gradcam->others.count; i++) {
        gradcam->paths[i] = i ? gradcam->others.items[i - 1] : parser->arguments[0];
        gradcam->viewers[gradcam->viewer_count++].job = *job;
        if (!photo_job_read_model(&gradcam->viewers[i].job, parser, gradcam->paths[i], error))
            return false;
    }
    models_name(gradcam->paths, gradcam->viewer_count, gradcam->names);
    if ((gradcam->data && !(photo_labels_open(&gradcam->labels, gradcam->data, error) &&
                            dataset_check_output(gradcam->labels.dataset, job->out, error))) ||
        !list_photos(gradcam, parser, split, error) || !compute_open(&job->compute, error))
        return false;
    for (Viewer *viewer = gradcam->viewers; viewer < gradcam->viewers + gradcam->viewer_count; viewer++) {
        viewer->job.files = job->files;
        viewer->job.options.precision = job->compute.precision;
        const char *path = gradcam->paths[viewer - gradcam->viewers];
        if (gradcam->data && !classes_known(viewer->job.model, gradcam->labels.dataset))
            log_warning("%s: has none of the classes of %s, so no box is measured; classes are matched by name", path,
                        gradcam->data);
        if (viewer->job.model->spreads)
            log_note("%s: is quantised, but Grad-CAM explains what its float weights find", path);
        viewer->explainer =
            explainer_create(job->compute.device, viewer->job.model, &viewer->job.options, gradcam->layer, error);
        if (!viewer->explainer) {
            error_prefix(error, "%s", path);
            return false;
        }
    }
    gradcam->sheet.columns = gradcam->viewer_count > 1         ? gradcam->viewer_count
                             : gradcam->method == METHOD_COUNT ? METHOD_COUNT
                                                               : 1;
    return true;
}

static bool parse(Gradcam *gradcam, Parser *parser, int *split, Error *error) {
    option_text(parser, "out", "DIR", &gradcam->job.out, "the folder for the pictures and the raw maps (required)");
    option_choice(parser, "per", "image|class|detection", &gradcam->scope, "what each map explains (default image)");
    option_text(parser, "layer", "NAME", &gradcam->layer,
                "where to look (default: the input of each detection's head)");
    option_choice(parser, "method", "gradcam|layercam|hirescam|all", &gradcam->method,
                  "how to weigh the layer (default gradcam)");
    option_list(parser, "compare", "MODEL", &gradcam->others, "show this model beside the first; may be repeated");
    option_text(parser, "data", "DATA", &gradcam->data,
                "measure the heat in its labelled boxes; with no IMAGE, on its --split");
    split_option(parser, split);
    photo_job_options(parser, &gradcam->job);
    if (!options_parse(parser, 1, -1, error))
        return false;
    if (!gradcam->job.out)
        return FAIL_USAGE(parser, error, "gradcam needs --out DIR");
    if (parser->argument_count == 1 && !gradcam->data)
        return FAIL_USAGE(parser, error, "gradcam needs images, or --data DATA");
    if (parser->argument_count > 1 && *split != SPLIT_UNCHOSEN)
        return FAIL_USAGE(parser, error, "--split chooses images from --data; leave it out, or the images");
    if (gradcam->others.count >= MOST_VIEWERS)
        return FAIL_USAGE(parser, error, "at most %d models can stand side by side", MOST_VIEWERS);
    return !gradcam->others.count || gradcam->scope == PER_IMAGE ||
           FAIL_USAGE(parser, error,
                      "models differ in what they detect, so --compare takes no --per; --classes narrows it");
}

static bool run(Parser *parser, Error *error) {
    Gradcam gradcam = {0};
    int split;
    bool ok = parse(&gradcam, parser, &split, error) && open_inputs(&gradcam, parser, split, error) &&
              photo_job_run(&gradcam.viewers->job, visit, &gradcam, error);
    print_means(&gradcam);
    for (int i = 0; i < gradcam.viewer_count; i++) {
        explainer_free(gradcam.viewers[i].explainer);
        photo_job_free_model(&gradcam.viewers[i].job);
        free(gradcam.names[i]);
    }
    photo_labels_close(&gradcam.labels);
    photo_job_close(&gradcam.job);
    return ok;
}

const Command command_gradcam = {"gradcam", "MODEL IMAGE... --out DIR",
                                 "show what the detections rest on, as heat maps", run};
