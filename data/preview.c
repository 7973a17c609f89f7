#include "data/preview.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/draw.h"

#include <string.h>

enum { LEAST_SIDE = 640, MOST_SIDE = 1600, MOST_TAGS = 100 }; // more tags would hide the picture

typedef enum { STYLE_PLAIN, STYLE_DIFFICULT, STYLE_CROWD, STYLE_COUNT } Style;

typedef struct {
    const Sample *sample;
    const Image *image;
    const Dataset *dataset;
} Scene;

static Style style_of(const Label *label) {
    return label->crowd ? STYLE_CROWD : label->difficult ? STYLE_DIFFICULT : STYLE_PLAIN;
}

static void paint_style(cairo_t *cairo, const Scene *scene, Style style) {
    static const char *const suffixes[] = {"", " (difficult)", " (crowd)"};
    const Sample *sample = scene->sample;
    float x = (float)scene->image->width / (float)sample->width,
          y = (float)scene->image->height / (float)sample->height;
    Detection *boxes = NEW(Detection, sample->label_count);
    char **names = NEW(char *, scene->dataset->class_count);
    int count = 0;
    for (int i = 0; i < sample->label_count; i++) {
        const Label *label = &sample->labels[i];
        if (style_of(label) != style)
            continue;
        Box box = label->box;
        int index = label->class_index;
        boxes[count++] = (Detection){{box.left * x, box.top * y, box.right * x, box.bottom * y}, -1, index};
        if (!names[index])
            names[index] = text_format(ISOLATED "%s", scene->dataset->class_names[index], suffixes[style]);
    }
    Overlay overlay = overlay_for(scene->image, boxes, count, names);
    if (sample->label_count > MOST_TAGS)
        overlay.text_size = 0;
    cairo_set_dash(cairo, &(double){3.0 * overlay.line_width}, style != STYLE_PLAIN, 0);
    draw_overlay(cairo, &overlay);
    for (int i = 0; i < scene->dataset->class_count; i++)
        free(names[i]);
    free(names);
    free(boxes);
}

static void paint(cairo_t *cairo, const void *scene) {
    for (Style style = STYLE_PLAIN; style < STYLE_COUNT; style++)
        paint_style(cairo, scene, style);
}

static bool write_picture(const Dataset *dataset, const Sample *sample, const char *path, Error *error) {
    int side = LESSER(GREATER(GREATER(sample->width, sample->height), LEAST_SIDE), MOST_SIDE), width, height;
    image_fit(sample->width, sample->height, side, &width, &height);
    Image image;
    if (!image_read_resized(sample->path, width, height, RESIZE_AREA, &image, error))
        return false;
    draw_on_image(&image, paint, &(Scene){sample, &image, dataset});
    char *folder = path_folder(path);
    bool ok = folder_create(folder, error) && image_write(path, &image, error);
    free(folder);
    free(image.pixels);
    return ok;
}

static void choose_evenly(const int *candidates, int count, int wanted, bool *chosen) {
    for (int i = 0; i < wanted; i++)
        chosen[candidates[(int64_t)i * count / wanted]] = true;
}

static bool is_rotated(const Sample *sample) {
    ImageHeader header;
    Error ignored; // drawing it would say the same
    return sample->label_count && image_inspect(sample->path, false, &header, &ignored) && header.orientation != 1;
}

static bool *choose(const Dataset *dataset, int most) {
    bool *chosen = NEW(bool, dataset->sample_count);
    int *candidates = NEW(int, dataset->sample_count), count = 0;
    for (int i = 0; most < dataset->sample_count && i < dataset->sample_count; i++)
        if (is_rotated(&dataset->samples[i]))
            candidates[count++] = i;
    int rotated = LESSER(count, DIVIDE_UP(most, 2));
    choose_evenly(candidates, count, rotated, chosen);
    count = 0;
    for (int i = 0; i < dataset->sample_count; i++)
        if (!chosen[i])
            candidates[count++] = i;
    choose_evenly(candidates, count, most - rotated, chosen);
    free(candidates);
    return chosen;
}

// The extension is added to any other, so that a.png and a.jpg stay apart.
static char *picture_path(const char *folder, const Sample *sample) {
    return text_format("%s/%s%s", folder, sample->name, text_ends_with(sample->name, ".jpg") ? "" : ".jpg");
}

// A folder around the data set may hold it under the very names of the pictures.
static bool check_place(const Dataset *dataset, const Sample *sample, const char *path, Error *error) {
    return dataset_check_output(dataset, path, error) &&
           (strcmp(file_identity(path).text, file_identity(sample->path).text) != 0 ||
            FAIL(error, "%s: is an image of the data set; choose another folder for the preview", path));
}

bool preview_write(const Dataset *dataset, const char *folder, int most, Error *error) {
    if (!dataset_check_output(dataset, folder, error) || !folder_check_outside_data(folder, error))
        return false;
    most = LESSER(most, dataset->sample_count);
    bool *chosen = choose(dataset, most);
    _Atomic bool ok = true;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < dataset->sample_count; i++) {
        if (!ok || !chosen[i])
            continue;
        Error own;
        const Sample *sample = &dataset->samples[i];
        char *path = picture_path(folder, sample);
        bool written = check_place(dataset, sample, path, &own) && write_picture(dataset, sample, path, &own);
        free(path);
#pragma omp critical(preview)
        if (!written) {
            *error = own;
            ok = false;
        } else {
            log_progress((double)i / dataset->sample_count, "drawing %d images", most);
        }
    }
    free(chosen);
    if (ok)
        log_note("preview: %d of %d images in %s%s", most, dataset->sample_count, folder,
                 most < dataset->sample_count ? "; --all draws every one" : "");
    return ok;
}
