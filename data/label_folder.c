#include "data/label_folder.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/json_list.h"
#include "data/table.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

struct LabelFolder {
    char *path;
    LabelScheme scheme;
    Table stems; // that are taken, in lower case
    int stem_count;

    // For COCO.
    JsonList *annotations;
    GString *images; // the entries of that list, which follows the annotations
    json_int_t image_count, annotation_count;
};

// Waiting for the disk after each of thousands of files would take ten times as long; finishing waits once.
static bool write_unflushed(const char *path, const void *bytes, size_t size, Error *error) {
    GError *failure = NULL;
    bool ok = g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0666, &failure) ||
              FAIL(error, "%s: cannot be written: %s", path, failure->message);
    g_clear_error(&failure);
    return ok;
}

static bool flush_folder(const char *folder, Error *error) {
    int handle = open(folder, O_RDONLY | O_CLOEXEC);
    bool ok = (handle >= 0 && syncfs(handle) == 0) || FAIL(error, "%s: cannot be written: %s", folder, strerror(errno));
    if (handle >= 0)
        close(handle);
    return ok;
}

static bool write_classes(const char *folder, char *const *names, int count, Error *error) {
    GString *text = g_string_new(NULL);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%s\n", names[i]);
    char *path = path_join(folder, "classes.txt");
    bool ok = file_write(path, text->str, text->len, error);
    free(path);
    g_string_free(text, true);
    return ok;
}

static bool start_coco(LabelFolder *folder, Error *error) {
    const LabelScheme *scheme = &folder->scheme;
    json_t *categories = json_array();
    for (int i = 0; i < scheme->class_count; i++)
        json_array_append_new(categories, json_pack("{si ss}", "id", i + 1, "name", scheme->class_names[i]));
    json_t *head = json_pack("{s{ss*} so}", "info", "description", scheme->origin, "categories", categories);
    char *text = json_dumps(head, JSON_COMPACT), *path = path_join(folder->path, "annotations.json");
    char *before = text_format("%.*s,\n\"annotations\":", (int)strlen(text) - 1, text);
    folder->annotations = json_list_open(path, before, error);
    folder->images = g_string_new(",\n\"images\":[");
    free(before);
    free(path);
    free(text);
    json_decref(head);
    return folder->annotations != NULL;
}

LabelFolder *label_folder_open(const char *path, const LabelScheme *scheme, Error *error) {
    LabelFolder *folder = NEW(LabelFolder, 1);
    *folder = (LabelFolder){.path = text_copy(path), .scheme = *scheme};
    // An empty class list is a fault, so a set that was left half written cannot be taken for a whole one.
    int listed = scheme->whole_or_none ? 0 : scheme->class_count;
    if (folder_check_empty(path, error) && folder_create(path, error) &&
        (scheme->style == LABELS_COCO ? start_coco(folder, error)
                                      : write_classes(path, scheme->class_names, listed, error)))
        return folder;
    label_folder_free(folder);
    return NULL;
}

void label_folder_free(LabelFolder *folder) {
    if (!folder)
        return;
    json_list_free(folder->annotations);
    if (folder->images)
        g_string_free(folder->images, true);
    table_free(&folder->stems);
    free(folder->path);
    free(folder);
}

// Namesakes from different folders or with different extensions can meet, and the later gets a letter, since a number
// would make it look like a tile of the first.
char *label_folder_name(LabelFolder *folder, const char *stem, const char *suffix, const char *extension) {
    char *name = NULL;
#pragma omp critical(label_folder)
    for (int turn = 0; !name; turn++) {
        char *mark = turn ? text_format("-%d%c", 1 + (turn - 1) / 25, 'b' + (turn - 1) % 25) : text_copy("");
        char *marked = text_format("%s%s%s", stem, mark, suffix), *lower = text_lower(marked);
        bool reserved = folder->scheme.style == LABELS_YOLO && strcmp(path_name(lower), "classes") == 0;
        if (!reserved && table_add(&folder->stems, lower, folder->stem_count) == folder->stem_count) {
            name = text_format("%s%s", marked, extension);
            folder->stem_count++;
        }
        free(lower);
        free(marked);
        free(mark);
    }
    return name;
}

const char *label_folder_extension(const char *source) {
    return image_is_named(source) ? strrchr(source, '.') : ".jpg";
}

static void append_element(GString *xml, const char *indent, const char *name, const char *text) {
    char *valid = g_utf8_make_valid(text, -1), *escaped = g_markup_escape_text(valid, -1);
    g_string_append_printf(xml, "%s<%s>%s</%s>\n", indent, name, escaped, name);
    g_free(escaped);
    g_free(valid);
}

// VOC has no crowds. Other tools take one for a difficult object, which is the nearest thing.
static void append_object(GString *xml, const Label *label, const char *name) {
    g_string_append(xml, "\t<object>\n");
    append_element(xml, "\t\t", "name", name);
    g_string_append_printf(xml,
                           "\t\t<difficult>%d</difficult>\n%s%s\t\t<bndbox>\n\t\t\t<xmin>%.9g</xmin>\n"
                           "\t\t\t<ymin>%.9g</ymin>\n\t\t\t<xmax>%.9g</xmax>\n\t\t\t<ymax>%.9g</ymax>\n"
                           "\t\t</bndbox>\n\t</object>\n",
                           label->difficult || label->crowd, label->occluded ? "\t\t<occluded>1</occluded>\n" : "",
                           label->crowd ? "\t\t<crowd>1</crowd>\n" : "", label->box.left, label->box.top,
                           label->box.right, label->box.bottom);
}

static GString *voc_text(const LabelScheme *scheme, const LabelledImage *image) {
    GString *xml = g_string_new("<annotation>\n");
    append_element(xml, "\t", "filename", path_name(image->name));
    if (scheme->origin) {
        g_string_append(xml, "\t<source>\n");
        append_element(xml, "\t\t", "database", scheme->origin);
        g_string_append(xml, "\t</source>\n");
    }
    g_string_append_printf(xml,
                           "\t<size>\n\t\t<width>%d</width>\n\t\t<height>%d</height>\n\t\t<depth>3</depth>\n"
                           "\t</size>\n",
                           image->width, image->height);
    for (int i = 0; i < image->count; i++)
        append_object(xml, &image->labels[i], scheme->class_names[image->labels[i].class_index]);
    return g_string_append(xml, "</annotation>\n");
}

static GString *yolo_text(const LabelledImage *image) {
    GString *text = g_string_new(NULL);
    double width = image->width, height = image->height;
    for (int i = 0; i < image->count; i++) {
        Box box = image->labels[i].box;
        g_string_append_printf(text, "%d %.6f %.6f %.6f %.6f\n", image->labels[i].class_index,
                               (box.left + box.right) / 2 / width, (box.top + box.bottom) / 2 / height,
                               (box.right - box.left) / width, (box.bottom - box.top) / height);
    }
    return text;
}

static bool add_to_coco(LabelFolder *folder, const LabelledImage *image, Error *error) {
    json_int_t id = folder->image_count + 1;
    json_t *entry =
        json_pack("{sI ss si si}", "id", id, "file_name", image->name, "width", image->width, "height", image->height);
    if (!entry)
        return FAIL(error, "%s: COCO cannot hold a name that is not UTF-8; rename the file", image->name);
    char *text = json_dumps(entry, JSON_COMPACT);
    g_string_append_printf(folder->images, "%s\n%s", folder->image_count++ ? "," : "", text);
    free(text);
    json_decref(entry);
    for (int i = 0; i < image->count; i++) {
        Box box = image->labels[i].box;
        entry = coco_entry(json_integer(id), json_integer(image->labels[i].class_index + 1), box, image->scores[i]);
        json_object_update_new(entry, json_pack("{sI sf si}", "id", ++folder->annotation_count, "area",
                                                (box.right - box.left) * (box.bottom - box.top), "iscrowd", 0));
        json_list_add(folder->annotations, entry);
    }
    return true;
}

static bool write_beside(const LabelScheme *scheme, const LabelledImage *image, const char *path, Error *error) {
    bool voc = scheme->style == LABELS_VOC;
    GString *text = voc ? voc_text(scheme, image) : yolo_text(image);
    char *label_path = text_format("%.*s.%s", (int)(strrchr(path, '.') - path), path, voc ? "xml" : "txt");
    bool ok = write_unflushed(label_path, text->str, text->len, error);
    free(label_path);
    g_string_free(text, true);
    return ok;
}

// LabelImg looks for YOLO's class list beside each label.
static bool prepare_folder(const LabelScheme *scheme, const char *path, Error *error) {
    char *inner = path_folder(path), *list = path_join(inner, "classes.txt");
    bool ok = folder_create(inner, error) && (scheme->style != LABELS_YOLO || file_exists(list) ||
                                              write_classes(inner, scheme->class_names, scheme->class_count, error));
    free(list);
    free(inner);
    return ok;
}

static bool write_image(const LabelledImage *image, const char *path, Error *error) {
    if (image->picture)
        return image_write(path, image->picture, error);
    size_t size;
    void *bytes = file_read(image->source, SIZE_MAX - 1, &size, error);
    bool ok = bytes && write_unflushed(path, bytes, size, error);
    free(bytes);
    return ok;
}

// A run that stops half way must leave neither an image that passes for a background, nor a COCO entry without one.
bool label_folder_add(LabelFolder *folder, const LabelledImage *image, Error *error) {
    const LabelScheme *scheme = &folder->scheme;
    char *path = path_join(folder->path, image->name);
    bool coco = scheme->style == LABELS_COCO;
    bool ok = prepare_folder(scheme, path, error) && (coco || write_beside(scheme, image, path, error)) &&
              write_image(image, path, error) && (!coco || add_to_coco(folder, image, error));
    free(path);
    return ok;
}

bool label_folder_finish(LabelFolder *folder, Error *error) {
    const LabelScheme *scheme = &folder->scheme;
    if (!flush_folder(folder->path, error))
        return false;
    if (folder->annotations)
        return json_list_finish(folder->annotations, g_string_append(folder->images, "\n]}")->str, error);
    return !scheme->whole_or_none || write_classes(folder->path, scheme->class_names, scheme->class_count, error);
}
