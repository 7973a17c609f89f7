#include "jobs/photos/saving.h"

#include "base/escape.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/readers/paths.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

bool saving_check_folder(const char *out, char *const *inputs, int count, Error *error) {
    for (int i = 0; i < count; i++)
        if (folder_exists(inputs[i]) && !dataset_check_output(&(Dataset){.root = inputs[i]}, out, error))
            return FAIL(error, "%s: labels are never written inside the input %s; give --out a folder outside it", out,
                        inputs[i]);
    return folder_check_empty(out, error);
}

// As a line of a class list reads back.
static char *listed_name(const char *name, int index) {
    char *plain = escape_plain(name), *trimmed = text_trim(plain);
    char *listed = *trimmed ? text_copy(trimmed) : text_format("%d", index);
    free(plain);
    return listed;
}

void saving_open(Saving *saving, LabelStyle style, const Search *search, const char *model_path) {
    saving->style = style;
    saving->class_count = search->model->graph.heads.class_count;
    saving->class_names = NEW(char *, saving->class_count);
    for (int i = 0; i < saving->class_count; i++)
        saving->class_names[i] = listed_name(search->model->class_names[i], i);
    char *model = escape_plain(path_name(model_path));
    saving->origin =
        text_format("Model-labelled by Espalier with %s, at confidence %g", model, search->options.settings.confidence);
    free(model);
}

static bool open_folder(Saving *saving, const char *out, Error *error) {
    LabelScheme scheme = {saving->style, saving->class_names, saving->class_count, saving->origin, false};
    saving->folder = label_folder_open(out, &scheme, error);
    return saving->folder != NULL;
}

// A stem that a label file can hold, and that readers take neither for hidden, nor for quoted, nor for Windows' path.
static char *portable_stem(const char *stem) {
    char *plain = escape_plain(stem);
    for (char *letter = plain; *letter; letter++)
        if (*letter == '\\' || ((letter == plain || letter[-1] == '/') && strchr(". ", *letter)))
            *letter = '_';
    return plain;
}

// VOC's corners are whole pixels, and many of its readers take nothing else.
static Box whole_pixels(Box box, const Letterbox *letterbox) {
    float left = fminf(roundf(box.left), (float)letterbox->photo_width - 1);
    float top = fminf(roundf(box.top), (float)letterbox->photo_height - 1);
    return (Box){left, top, fmaxf(roundf(box.right), left + 1), fmaxf(roundf(box.bottom), top + 1)};
}

// Tools disagree on whether to follow EXIF, so a turned photo is saved upright. The caller frees the name.
static char *plan_image(const Saving *saving, const Tour *tour, const Photo *photo, LabelledImage *image,
                        Error *error) {
    const char *source = tour->frame.source, *extension = ".jpg";
    ImageHeader header = {0};
    if (!tour->frame.timed && !image_inspect(source, false, &header, error))
        return NULL;
    if (header.orientation == 1) {
        image->source = source;
        extension = label_folder_extension(source);
    } else {
        image->picture = &photo->original;
    }
    char *stem = portable_stem(tour->files.stems[tour->frame.index]);
    char *suffix = tour->frame.timed ? text_format("_frame%06" PRId64, tour->frame.number) : text_copy("");
    char *name = label_folder_name(saving->folder, stem, suffix, extension);
    free(suffix);
    free(stem);
    return name;
}

const char *saving_add(Saving *saving, const Tour *tour, const Photo *photo, Detections found, Error *error) {
    if (!saving->folder && !open_folder(saving, tour->out, error))
        return NULL;
    Label *labels = NEW(Label, found.count);
    float *scores = NEW(float, found.count);
    for (int i = 0; i < found.count; i++) {
        Box box = found.items[i].box;
        labels[i] = (Label){.box = saving->style == LABELS_VOC ? whole_pixels(box, &photo->letterbox) : box,
                            .class_index = found.items[i].class_index};
        scores[i] = found.items[i].score;
    }
    LabelledImage image = {.width = photo->letterbox.photo_width,
                           .height = photo->letterbox.photo_height,
                           .labels = labels,
                           .scores = scores,
                           .count = found.count};
    char *name = plan_image(saving, tour, photo, &image, error);
    image.name = name;
    free(saving->saved);
    saving->saved = name && label_folder_add(saving->folder, &image, error) ? path_join(tour->out, name) : NULL;
    free(name);
    free(scores);
    free(labels);
    return saving->saved;
}

bool saving_close(Saving *saving, Error *error) {
    bool ok = !saving->folder || label_folder_finish(saving->folder, error);
    label_folder_free(saving->folder);
    names_free(&(Names){saving->class_names, saving->class_count});
    free(saving->origin);
    free(saving->saved);
    return ok;
}
