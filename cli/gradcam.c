#include "infer/gradcam.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/photo_job.h"

#include <string.h>

typedef enum { PER_IMAGE, PER_CLASS, PER_DETECTION } Scope;

typedef struct {
    PhotoJob job;
    int scope;
    const char *layer;
    Explainer *explainer;

    // The photo in hand.
    int index;
    const Photo *photo;
    Detections found; // of every class
    json_t *maps;
} Gradcam;

// Detections with equal numbers share a map; NONE is in no map.
static int group_of(const Gradcam *gradcam, int detection) {
    int class_index = gradcam->found.items[detection].class_index;
    if (!gradcam->job.wanted[class_index])
        return NONE;
    return gradcam->scope == PER_IMAGE ? 0 : gradcam->scope == PER_CLASS ? class_index : detection;
}

// The detections that one map explains.
typedef struct {
    bool *chosen; // for each that was found
    Detection *items;
    int count;
    json_t *places; // among those that are reported
} Members;

static Members members_of(const Gradcam *gradcam, int group) {
    Detections found = gradcam->found;
    Members members = {NEW(bool, found.count), NEW(Detection, found.count), 0, json_array()};
    for (int i = 0, place = 0; i < found.count; i++) {
        members.chosen[i] = group_of(gradcam, i) == group;
        if (members.chosen[i]) {
            members.items[members.count++] = found.items[i];
            json_array_append_new(members.places, json_integer(place));
        }
        place += group_of(gradcam, i) != NONE;
    }
    return members;
}

static char *label_of(const Gradcam *gradcam, const Members *members) {
    if (gradcam->scope == PER_IMAGE)
        return text_copy("gradcam");
    const char *name = gradcam->job.model->class_names[members->items->class_index];
    if (gradcam->scope == PER_CLASS)
        return text_format("gradcam-%s", name);
    return text_format("gradcam-%d-%s", (int)json_integer_value(json_array_get(members->places, 0)) + 1, name);
}

static void report(Gradcam *gradcam, const Heatmap *map, const Members *members, const char *picture,
                   const char *array) {
    if (members->count && heatmap_peak(map) == 0)
        log_warning("%s: is blank: this layer holds no evidence for these detections; try another --layer", picture);
    if (!gradcam->job.json) {
        printf("  -> %s\n", picture);
        return;
    }
    json_t *layers = json_array();
    for (int i = 0; i < map->layer_count; i++)
        json_array_append_new(layers, json_text(map->layers[i]));
    json_array_append_new(gradcam->maps,
                          json_pack("{so so sO so s[ffff]}", "picture", json_text(picture), "array", json_text(array),
                                    "detections", members->places, "layers", layers, "extent", map->extent.left,
                                    map->extent.top, map->extent.right, map->extent.bottom));
}

static bool write_map(Gradcam *gradcam, const Heatmap *map, const Members *members, Error *error) {
    char *label = label_of(gradcam, members);
    char *picture = photo_files_output(&gradcam->job.files, gradcam->index, label, "png", error);
    free(label);
    if (!picture)
        return false;
    char *array = text_format("%.*snpy", (int)(strlen(picture) - strlen("png")), picture);
    bool ok = heatmap_write_picture(map, &gradcam->photo->original, (Detections){members->items, members->count},
                                    gradcam->job.model->class_names, picture, error) &&
              heatmap_write_array(map, array, error);
    if (ok)
        report(gradcam, map, members, picture, array);
    free(array);
    free(picture);
    return ok;
}

static bool explain_group(Gradcam *gradcam, int group, Error *error) {
    Members members = members_of(gradcam, group);
    Heatmap map = {0};
    bool ok =
        (!members.count && gradcam->scope != PER_IMAGE) ||
        (explainer_map(gradcam->explainer, members.chosen, &map, error) && write_map(gradcam, &map, &members, error));
    free(map.values);
    free(members.chosen);
    free(members.items);
    json_decref(members.places);
    return ok;
}

static bool visit(void *context, int index, Photo *photo, Error *error) {
    Gradcam *gradcam = context;
    const PhotoJob *job = &gradcam->job;
    if (!explainer_look(gradcam->explainer, photo, &gradcam->found, error))
        return false;
    gradcam->index = index;
    gradcam->photo = photo;
    gradcam->maps = json_array();
    Detections reported;
    Detection *selected = photo_job_select(job, gradcam->found, &reported.count);
    reported.items = selected;
    if (!reported.count)
        log_warning("%s: nothing was detected, so there is nothing to explain; try a lower --conf",
                    job->files.paths[index]);
    json_t *line = photo_job_json(job, index, photo, reported);
    json_object_set_new(line, "maps", gradcam->maps);
    if (!job->json)
        photo_job_print(job, index, photo, reported);
    int groups[] = {1, job->model->graph.heads.class_count, gradcam->found.count};
    bool ok = true;
    for (int group = 0; ok && group < groups[gradcam->scope]; group++)
        ok = explain_group(gradcam, group, error);
    log_progress_end();
    if (ok && job->json)
        print_json(json_incref(line));
    json_decref(line);
    free(selected);
    return ok;
}

static bool run(Parser *parser, Error *error) {
    Gradcam gradcam = {0};
    PhotoJob *job = &gradcam.job;
    option_text(parser, "out", "DIR", &job->out, "the folder for the pictures and the raw maps (required)");
    option_choice(parser, "per", "image|class|detection", &gradcam.scope, "what each map explains (default image)");
    option_text(parser, "layer", "NAME", &gradcam.layer, "where to look (default: the input of each detection's head)");
    photo_job_options(parser, job);
    if (!options_parse(parser, 2, -1, error))
        return false;
    if (!job->out)
        return FAIL_USAGE(parser, error, "gradcam needs --out DIR");
    if (photo_job_open(job, parser, error))
        gradcam.explainer = explainer_create(job->compute.device, job->model, &job->options, gradcam.layer, error);
    bool ok = gradcam.explainer && photo_job_run(job, visit, &gradcam, error);
    explainer_free(gradcam.explainer);
    photo_job_close(job);
    return ok;
}

const Command command_gradcam = {"gradcam", "MODEL IMAGE... --out DIR",
                                 "show what the detections rest on, as heat maps", run};
