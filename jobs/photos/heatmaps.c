#include "jobs/photos/heatmaps.h"

#include "base/log.h"
#include "base/text.h"
#include "jobs/labelled.h"
#include "train/classes.h"

#include <math.h>
#include <string.h>

const char *const method_words[] = {"gradcam", "layercam", "hirescam", [METHOD_COUNT] = "all"};
const char *const method_names[METHOD_COUNT] = {"Grad-CAM", "LayerCAM", "HiResCAM"};

bool heatmaps_open_split(Heatmaps *job, int split, Error *error) {
    Dataset *dataset = job->labels.dataset;
    Model *models[MOST_VIEWERS];
    for (int i = 0; i < job->viewer_count; i++)
        models[i] = job->viewers[i].search.model;
    Subset samples;
    bool ok = split_shared(dataset, models, job->viewer_count, &split, &samples, error);
    char **paths = NEW(char *, samples.count);
    for (int i = 0; i < samples.count; i++)
        paths[i] = dataset->samples[samples.indices[i]].path;
    ok = ok && tour_open(job->tour, paths, samples.count, error);
    free(paths);
    free(samples.indices);
    return ok;
}

bool heatmaps_start(Heatmaps *job, Device *device, Type precision, Error *error) {
    for (Viewer *viewer = job->viewers; viewer < job->viewers + job->viewer_count; viewer++) {
        Search *search = &viewer->search;
        if (job->data && !classes_known(search->model, job->labels.dataset))
            log_warning("%s: has none of the classes of %s, so no box is measured; classes are matched by name",
                        viewer->path, job->data);
        if (search->model->spreads)
            log_note("%s: is quantised, but Grad-CAM explains what its float weights find", viewer->path);
        search->options.precision = precision;
        viewer->explainer = explainer_create(device, search->model, &search->options, job->layer, error);
        if (!viewer->explainer) {
            error_prefix(error, "%s", viewer->path);
            return false;
        }
    }
    job->sheet.columns = job->viewer_count > 1 ? job->viewer_count : job->method == METHOD_COUNT ? METHOD_COUNT : 1;
    return true;
}

static void forget_maps(Heatmaps *job) {
    for (int i = 0; i < job->map_count; i++) {
        free(job->maps[i].places);
        free(job->maps[i].note);
        free(job->maps[i].picture);
        free(job->maps[i].array);
        free(job->maps[i].sheet);
    }
    free(job->maps);
    job->maps = NULL;
    job->map_count = 0;
}

void heatmaps_close(Heatmaps *job) {
    forget_maps(job);
    for (int i = 0; i < job->viewer_count; i++) {
        explainer_free(job->viewers[i].explainer);
        search_close(&job->viewers[i].search);
    }
    photo_labels_close(&job->labels);
}

// The detections that one map explains, and the labelled boxes that it is held against.
typedef struct {
    Viewer *viewer;
    bool *chosen; // for each that was found
    Detection *items;
    int *places; // among the selected ones
    int count;
    Box *boxes;
    int box_count;
} Members;

// `group` is a class, a place among the selected detections, or 0 for all of them.
static Members members_of(const Heatmaps *job, Viewer *viewer, int group) {
    const Search *search = &viewer->search;
    Detections found = viewer->found;
    Members members = {viewer, NEW(bool, found.count), NEW(Detection, found.count), .places = NEW(int, found.count)};
    int class_count = search->model->graph.heads.class_count;
    bool *classes = NEW(bool, class_count);
    for (int i = 0, place = 0; i < found.count; i++) {
        int class_index = found.items[i].class_index;
        const int groups[] = {[PER_IMAGE] = 0, [PER_CLASS] = class_index, [PER_DETECTION] = place};
        if (search->wanted[class_index] && groups[job->scope] == group) {
            members.chosen[i] = classes[class_index] = true;
            members.places[members.count] = place;
            members.items[members.count++] = found.items[i];
        }
        place += search->wanted[class_index];
    }
    if (job->sample)
        members.boxes =
            photo_labels_boxes(&job->labels, job->sample, search->model->class_names,
                               job->scope == PER_IMAGE ? search->wanted : classes, class_count, &members.box_count);
    free(classes);
    return members;
}

static void members_free(Members *members) {
    free(members->chosen);
    free(members->items);
    free(members->places);
    free(members->boxes);
}

// The path of a PNG file, which the caller frees. `number` tells models apart, unless it is 0.
static char *picture_path(Heatmaps *job, const Members *members, const char *word, int number, Error *error) {
    const char *name = members->count ? members->viewer->search.model->class_names[members->items->class_index] : "";
    int place = members->count ? members->places[0] + 1 : 0;
    char *label = job->scope == PER_DETECTION ? text_format("%s-%d-%s", word, place, name)
                  : job->scope == PER_CLASS   ? text_format("%s-%s", word, name)
                  : number                    ? text_format("%s-model%d", word, number)
                                              : text_copy(word);
    char *path = tour_result_path(job->tour, label, "png", error);
    free(label);
    return path;
}

static char *path_beside(const char *picture, const char *extension) {
    return text_format("%.*s%s", (int)(strlen(picture) - strlen("png")), picture, extension);
}

static void score(const Heatmaps *job, const Members *members, WrittenMap *written) {
    const Image *photo = &job->photo->original;
    written->share = heatmap_share(&written->map, photo->width, photo->height, members->boxes, members->box_count);
    written->note = job->sample ? heat_share_text(written->share) : text_format("%d found", members->count);
    if (!members->box_count || isnan(written->share.heat))
        return;
    members->viewer->sums[written->method].heat += written->share.heat;
    members->viewer->sums[written->method].area += written->share.area;
    members->viewer->scored[written->method]++;
}

static bool add_to_sheet(Heatmaps *job, const Members *members, const WrittenMap *written, Error *error) {
    char *title = text_format(ISOLATED ", %s", members->viewer->name, method_names[written->method]);
    Exhibit exhibit = {.photo = &job->photo->original,
                       .title = title,
                       .note = written->note,
                       .detections = members->items,
                       .detection_count = members->count,
                       .class_names = members->viewer->search.model->class_names,
                       .outlines = members->boxes,
                       .outline_count = members->box_count};
    bool ok = heatmap_exhibit(&written->map, exhibit, &job->sheet, error);
    free(title);
    return ok;
}

static bool write_map(Heatmaps *job, const Members *members, Method method, Error *error) {
    const Viewer *viewer = members->viewer;
    APPEND(job->maps, job->map_count,
           (WrittenMap){.viewer = viewer,
                        .method = method,
                        .places = duplicate(members->places, members->count, sizeof(int)),
                        .count = members->count});
    WrittenMap *written = &job->maps[job->map_count - 1];
    int number = job->viewer_count > 1 ? (int)(viewer - job->viewers) + 1 : 0;
    written->picture = picture_path(job, members, method_words[method], number, error);
    if (!written->picture || !explainer_map(viewer->explainer, method, members->chosen, &written->map, error))
        return false;
    written->array = path_beside(written->picture, "npy");
    score(job, members, written);
    if (members->count && heatmap_peak(&written->map) == 0)
        log_warning("%s: is blank: this layer holds no evidence for these detections; try another --layer",
                    written->picture);
    bool ok = heatmap_write_picture(&written->map, &job->photo->original, (Detections){members->items, members->count},
                                    viewer->search.model->class_names, written->picture, error) &&
              heatmap_write_array(&written->map, written->array, error) &&
              (job->sheet.columns == 1 || add_to_sheet(job, members, written, error));
    written->map.values = NULL;
    return ok;
}

static bool write_sheet(Heatmaps *job, const Members *members, Error *error) {
    char *picture = job->maps[job->map_count - 1].sheet = picture_path(job, members, "compare", 0, error);
    if (!picture)
        return false;
    char *drawing = path_beside(picture, "svg");
    Figure figure = gallery_figure(&job->sheet);
    bool ok = figure_write(figure, picture, error) && figure_write(figure, drawing, error);
    free(drawing);
    return ok;
}

static bool explain_group(Heatmaps *job, int group, Error *error) {
    Members members[MOST_VIEWERS] = {0};
    for (int i = 0; i < job->viewer_count; i++)
        members[i] = members_of(job, &job->viewers[i], group);
    bool ok = true, wanted = members->count || job->scope == PER_IMAGE;
    for (int method = 0; wanted && method < METHOD_COUNT; method++)
        for (int i = 0; ok && i < job->viewer_count; i++)
            ok = (job->method != method && job->method != METHOD_COUNT) || write_map(job, &members[i], method, error);
    if (ok && job->maps && job->sheet.count)
        ok = write_sheet(job, members, error);
    gallery_free(&job->sheet);
    for (int i = 0; i < job->viewer_count; i++)
        members_free(&members[i]);
    return ok;
}

// The tour has scaled the photo for the first viewer; the others read it at their own sizes.
static bool look(Heatmaps *job, Viewer *viewer, Error *error) {
    const char *path = job->tour->frame.source;
    bool first = viewer == job->viewers;
    Photo own = {0};
    bool ok = (first || photo_read(path, viewer->search.model, viewer->search.options.size, false, &own, error)) &&
              explainer_look(viewer->explainer, first ? job->photo : &own, &viewer->found, error);
    photo_free(&own);
    if (!ok)
        return false;
    viewer->selected = search_select(&viewer->search, viewer->found);
    if (!viewer->selected.count)
        log_warning("%s: nothing was detected by %s, so there is nothing to explain; try a lower --conf", path,
                    viewer->name);
    return true;
}

bool heatmaps_write(Heatmaps *job, const Photo *photo, Error *error) {
    const char *path = job->tour->frame.source;
    forget_maps(job);
    job->photo = photo;
    job->sample = job->data ? photo_labels_find(&job->labels, path) : NULL;
    if (job->data && !job->sample)
        log_warning("%s: is not one of the images of %s, so it has no labels", path, job->data);
    bool ok = true;
    for (int i = 0; ok && i < job->viewer_count; i++)
        ok = look(job, &job->viewers[i], error);
    const int groups[] = {[PER_IMAGE] = 1,
                          [PER_CLASS] = job->viewers->search.model->graph.heads.class_count,
                          [PER_DETECTION] = job->viewers->selected.count};
    for (int group = 0; ok && group < groups[job->scope]; group++)
        ok = explain_group(job, group, error);
    return ok;
}
