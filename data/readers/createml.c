// CreateML JSON: a file for each image, as LabelImg writes it, or one for a folder, as Roboflow does.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/json_stream.h"
#include "data/readers/reading.h"

#include <string.h>

LabelFormat json_label_format(const char *path) {
    char start[4096] = "";
    if (!text_ends_with(path, ".json") || !file_read_part(path, 0, start, sizeof start - 1))
        return FORMAT_NONE;
    if (start[strcspn(start, "[{")] == '[') {
        const char *boxes = strstr(start, "\"annotations\"");
        boxes = boxes ? boxes : strstr(start, "\"annotation\"");
        boxes = boxes ? strchr(boxes + 1, '"') + 1 : NULL;
        bool like = boxes && (strstr(boxes, "\"coordinates\"") || boxes[strspn(boxes, ":[ \t\r\n")] == ']');
        return like && strstr(start, "\"image") ? FORMAT_CREATEML : FORMAT_NONE;
    }
    return strstr(start, "\"shapes\"") ? FORMAT_LABELME : FORMAT_NONE;
}

typedef struct {
    Reading *reading;
    const char *path;
    Entry *paired;
    int images;
    Spellings spellings;
} Visit;

static bool add_box(const Visit *visit, Entry *entry, const json_t *annotation, int line, Error *error) {
    static const char *const keys[] = {"x", "y", "width", "height"};
    const json_t *coordinates = json_object_get(annotation, "coordinates");
    char *label = json_id(annotation, "label");
    double v[4] = {0};
    bool ok = label && *text_trim(label);
    for (int i = 0; ok && i < 4; i++)
        ok = json_to_number(json_object_get(coordinates, keys[i]), &v[i]);
    char *name = ok ? text_copy(text_trim(label)) : NULL;
    free(label);
    if (ok)
        return entry_add_mark(entry, (Mark){{.box = box_of_centre(v[0], v[1], v[2], v[3])}, name, line}, error);
    problem_add(visit->reading->problems, FAULT_LABEL_BROKEN, visit->path, line,
                "a box needs a label, and coordinates x, y, width and height; correct or delete it");
    entry->refused = true;
    return true;
}

static bool visit_image(void *user, const char *key, const json_t *element, int line, Error *error) {
    (void)key;
    Visit *visit = user;
    const json_t *boxes = json_object_get(element, "annotations");
    boxes = boxes ? boxes : json_object_get(element, "annotation"); // as Apple spells it, with "imagefilename"
    if (!json_is_array(boxes))
        return FAIL(error, "an image has no \"annotations\"; export the labels again");
    if (visit->paired && visit->images++)
        return FAIL(error, "lists several images, but is named after %s; rename it", visit->paired->image);
    Entry *entry = visit->paired;
    if (!entry) {
        char *name = json_id(element, json_object_get(element, "image") ? "image" : "imagefilename");
        if (!name)
            return FAIL(error, "an entry has no \"image\"; export the labels again");
        entry =
            reading_claim(visit->reading, &visit->spellings, visit->path, line, "", path_tidy(name), FORMAT_CREATEML);
        free(name);
    }
    for (size_t i = 0; entry && i < json_array_size(boxes); i++)
        if (!add_box(visit, entry, json_array_get(boxes, i), line, error))
            return false;
    return true;
}

void read_createml(Reading *reading, const char *path, Entry *paired) {
    Visit visit = {.reading = reading, .path = path, .paired = paired};
    Error error;
    if (!json_stream_array(path, visit_image, &visit, &error)) {
        // Of a file for many images, it is not known which the rest was for.
        problem_add_error(reading->problems, paired ? FAULT_LABEL_BROKEN : FAULT_LAYOUT, &error);
        if (paired)
            paired->refused = true;
    }
    spellings_free(&visit.spellings);
}
