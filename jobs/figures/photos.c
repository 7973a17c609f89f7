// The models' detections and heat maps on the same photos, and each one's worst mistakes.
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "infer/gradcam.h"
#include "jobs/figures/board.h"

#include <math.h>

enum { PHOTOS = 4, MISTAKE_COLUMNS = 4 };

// Labelled images, spread evenly.
static int choose_samples(const Subset *samples, const Sample **chosen) {
    int *labelled = NULL, count = 0;
    for (int i = 0; i < samples->count; i++)
        if (subset_sample(samples, i)->label_count)
            APPEND(labelled, count, samples->indices[i]);
    int wanted = LESSER(count, PHOTOS);
    for (int i = 0; i < wanted; i++)
        chosen[i] = &samples->dataset->samples[labelled[(2 * i + 1) * count / (2 * wanted)]];
    free(labelled);
    return wanted;
}

// The caller frees them.
static Box *label_boxes(const Sample *sample) {
    Box *boxes = NEW(Box, sample->label_count);
    for (int i = 0; i < sample->label_count; i++)
        boxes[i] = sample->labels[i].box;
    return boxes;
}

// In the colours of the first model's classes where it has them, so that a class looks the same across a row.
static bool add_labels(const Board *board, Gallery *gallery, const Sample *sample, const Image *photo, Error *error) {
    const Model *model = board->subjects->model;
    int *class_map = dataset_match_classes(board->samples->dataset, model->class_names, model->graph.heads.class_count);
    Detection *known = NEW(Detection, sample->label_count);
    Box *others = NEW(Box, sample->label_count);
    char *title = text_format("labels: %d", sample->label_count);
    Exhibit exhibit = {.photo = photo,
                       .title = title,
                       .note = sample->name,
                       .detections = known,
                       .class_names = model->class_names,
                       .outlines = others};
    for (const Label *label = sample->labels; label < sample->labels + sample->label_count; label++)
        if (class_map[label->class_index] >= 0)
            known[exhibit.detection_count++] = (Detection){label->box, -1, class_map[label->class_index]};
        else
            others[exhibit.outline_count++] = label->box;
    bool ok = gallery_add(gallery, &exhibit, error);
    free(title);
    free(others);
    free(known);
    free(class_map);
    return ok;
}

typedef struct {
    Explainer *explainers[MOST_SUBJECTS];
    Gallery detections, heat;
} Viewing;

static bool add_view(Viewing *viewing, const Subject *subject, Explainer *explainer, const Sample *sample,
                     const Image *original, Error *error) {
    Photo photo;
    if (!photo_read(sample->path, subject->model, subject->model->size, false, &photo, error))
        return false;
    Detections found = {0};
    Heatmap map = {0};
    bool ok =
        explainer_look(explainer, &photo, &found, error) && explainer_map(explainer, METHOD_GRADCAM, NULL, &map, error);
    photo_free(&photo);
    if (!ok)
        return false;
    Box *boxes = label_boxes(sample);
    char *count = text_format("%d found", found.count);
    char *share = heat_share_text(heatmap_share(&map, original->width, original->height, boxes, sample->label_count));
    Exhibit plain = {.photo = original,
                     .title = subject->name,
                     .note = count,
                     .detections = found.items,
                     .detection_count = found.count,
                     .class_names = subject->model->class_names};
    Exhibit heated = {.photo = original,
                      .title = subject->name,
                      .note = share,
                      .outlines = boxes,
                      .outline_count = sample->label_count};
    ok = gallery_add(&viewing->detections, &plain, error) && heatmap_exhibit(&map, heated, &viewing->heat, error);
    free(share);
    free(count);
    free(boxes);
    return ok;
}

static bool add_row(const Board *board, Viewing *viewing, const Sample *sample, Error *error) {
    Image photo;
    if (!image_read(sample->path, &photo, error))
        return false;
    bool ok = add_labels(board, &viewing->detections, sample, &photo, error);
    for (int i = 0; ok && i < board->count; i++)
        ok = add_view(viewing, &board->subjects[i], viewing->explainers[i], sample, &photo, error);
    free(photo.pixels);
    return ok;
}

bool add_photo_figures(Board *board, Error *error) {
    Viewing viewing = {.detections.columns = board->count + 1, .heat.columns = GREATER(board->count, 2)};
    bool ok = true;
    for (int i = 0; ok && i < board->count; i++) {
        const Model *model = board->subjects[i].model;
        DetectorOptions options = detector_defaults(model->size, board->precision);
        viewing.explainers[i] = explainer_create(board->device, model, &options, NULL, error);
        ok = viewing.explainers[i] != NULL;
    }
    const Sample *samples[PHOTOS];
    for (int i = 0, count = choose_samples(board->samples, samples); ok && i < count; i++)
        ok = add_row(board, &viewing, samples[i], error);
    for (int i = 0; i < board->count; i++)
        explainer_free(viewing.explainers[i]);
    page_section(&board->page, "Detections");
    ok = ok &&
         board_add(board, gallery_figure(&viewing.detections), "detections", NULL,
                   "The labels and what 'espalier detect' finds, on images spread evenly through the list.", error);
    page_section(&board->page, "Grad-CAM");
    ok = ok && board_add(board, gallery_figure(&viewing.heat), "gradcam", NULL,
                         "Where the evidence for those detections lies, from blue to red, at the inputs of the heads. "
                         "Labels are dashed.",
                         error);
    gallery_free(&viewing.detections);
    gallery_free(&viewing.heat);
    return ok;
}

// A square around the box, with some of its surroundings, moved to lie inside the photo where it can.
static Box surroundings(Box box, const Image *photo) {
    float longest = fmaxf(box.right - box.left, box.bottom - box.top),
          shortest = (float)LESSER(photo->width, photo->height);
    float side = fmaxf(1.1F * longest, fminf(fmaxf(2 * longest, shortest / 8), shortest));
    float left = floorf(fmaxf(0, fminf((box.left + box.right - side) / 2, photo->width - side)));
    float top = floorf(fmaxf(0, fminf((box.top + box.bottom - side) / 2, photo->height - side)));
    return (Box){left, top, left + side, top + side};
}

// The caller frees it.
static char *describe(const Mistake *mistake, bool miss, char *const *names) {
    if (miss && mistake->other != NONE)
        return text_format("taken for " ISOLATED, names[mistake->other]);
    if (miss && mistake->score >= REVIEW_CONFIDENCE)
        return text_copy("one box with its neighbour");
    if (miss)
        return mistake->score > 0 ? text_format("scored only %.3f", mistake->score) : text_copy("no box fits it");
    if (mistake->overlap >= 0.5)
        return text_copy("a second box on one object");
    if (mistake->other != NONE)
        return text_format("labelled " ISOLATED, names[mistake->other]);
    return mistake->overlap >= 0.1 ? text_format("IoU only %.2f", floorf(100 * mistake->overlap) / 100)
                                   : text_copy("no such label here");
}

static bool add_mistake(Gallery *gallery, const Mistake *mistake, bool miss, char *const *names, Error *error) {
    Image photo;
    if (!image_read(mistake->sample->path, &photo, error))
        return false;
    char *title = describe(mistake, miss, names);
    Box *boxes = label_boxes(mistake->sample);
    Detection subject = {mistake->box, miss ? -1 : mistake->score, mistake->class_index};
    Exhibit exhibit = {.photo = &photo,
                       .part = surroundings(mistake->box, &photo),
                       .title = title,
                       .note = mistake->sample->name,
                       .detections = &subject,
                       .detection_count = 1,
                       .class_names = names,
                       .outlines = boxes,
                       .outline_count = mistake->sample->label_count};
    bool ok = gallery_add(gallery, &exhibit, error);
    free(boxes);
    free(title);
    free(photo.pixels);
    return ok;
}

static bool add_mistakes(Board *board, const Subject *subject, bool miss, Error *error) {
    const Mistakes *mistakes = miss ? &subject->review.misses : &subject->review.alarms;
    Gallery gallery = {.columns = MISTAKE_COLUMNS};
    bool ok = true;
    for (int i = 0; ok && i < mistakes->count; i++)
        ok = add_mistake(&gallery, &mistakes->items[i], miss, subject->model->class_names, error);
    const char *caption = miss ? "The worst misses, at most one from an image: the least noticed, and of those the "
                                 "largest. Other labels are dashed."
                               : "The surest false alarms, at most one from an image. Labels are dashed. Often the "
                                 "label is what is missing.";
    if (!mistakes->count)
        page_text(&board->page, "p", ISOLATED " has no %s at confidence %g.", subject->name,
                  miss ? "misses" : "false alarms", REVIEW_CONFIDENCE);
    else
        ok =
            ok && board_add(board, gallery_figure(&gallery), miss ? "misses" : "false-alarms", subject, caption, error);
    gallery_free(&gallery);
    return ok;
}

bool add_mistake_figures(Board *board, Error *error) {
    page_section(&board->page, "Mistakes");
    for (int i = 0; i < board->count; i++)
        if (!add_mistakes(board, &board->subjects[i], true, error) ||
            !add_mistakes(board, &board->subjects[i], false, error))
            return false;
    return true;
}
