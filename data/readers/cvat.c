// "CVAT for images": one annotations.xml with the shapes of every image.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/xml.h"

#include <glib.h>
#include <math.h>
#include <string.h>

bool is_cvat(const char *path) {
    char start[512] = "";
    return text_ends_with(path, ".xml") && file_read_part(path, 0, start, sizeof start - 1) &&
           strstr(start, "<annotations>");
}

static double number_or_zero(const xmlNode *node, const char *name) {
    double number;
    return xml_attribute_number(node, name, &number) ? number : 0;
}

static bool read_four(const xmlNode *node, const char *const names[4], double values[4]) {
    for (int i = 0; i < 4; i++)
        if (!xml_attribute_number(node, names[i], &values[i]))
            return false;
    return true;
}

static bool read_polygon(const xmlNode *node, Box *box) {
    char *text = xml_attribute(node, "points"), *rest = text;
    *box = (Box){INFINITY, INFINITY, -INFINITY, -INFINITY};
    bool ok = true;
    for (char *point; ok && (point = strsep(&rest, ";"));) {
        double x = 0, y = 0;
        ok = read_coordinate(strsep(&point, ","), &x) && point && read_coordinate(point, &y);
        *box = (Box){fminf(box->left, (float)x), fminf(box->top, (float)y), fmaxf(box->right, (float)x),
                     fmaxf(box->bottom, (float)y)};
    }
    free(text);
    return ok;
}

static bool is_kind(const xmlNode *node, const char *kind) {
    return strcmp((const char *)node->name, kind) == 0;
}

static bool read_extent(const xmlNode *shape, Box *box) {
    double v[4], angle = number_or_zero(shape, "rotation") * M_PI / 180;
    if (is_kind(shape, "polygon"))
        return read_polygon(shape, box);
    if (read_four(shape, (const char *[]){"xtl", "ytl", "xbr", "ybr"}, v))
        *box = box_around_turned((Box){(float)v[0], (float)v[1], (float)v[2], (float)v[3]}, angle);
    else if (read_four(shape, (const char *[]){"left", "top", "width", "height"}, v))
        *box = (Box){(float)v[0], (float)v[1], (float)(v[0] + v[2]), (float)(v[1] + v[3])};
    else if (read_four(shape, (const char *[]){"cx", "cy", "rx", "ry"}, v))
        *box = box_of_centre(v[0], v[1], 2 * hypot(v[2] * cos(angle), v[3] * sin(angle)),
                             2 * hypot(v[2] * sin(angle), v[3] * cos(angle)));
    else
        return false;
    return true;
}

static bool is_difficult(const xmlNode *shape) {
    bool difficult = false;
    for (const xmlNode *node = xml_child(shape, "attribute"); node; node = xml_next(node->next, "attribute")) {
        char *name = xml_attribute(node, "name");
        xmlChar *value = xmlNodeGetContent(node);
        difficult |= value && strcasecmp(name, "difficult") == 0 && read_flag((const char *)value);
        xmlFree(value);
        free(name);
    }
    return difficult;
}

// Of a shape's element, or of a label's type.
static bool has_area(const char *kind) {
    return g_strv_contains((const char *[]){"box", "bbox", "rectangle", "polygon", "mask", "ellipse", NULL}, kind);
}

static bool read_shape(const xmlNode *shape, Entry *entry, Problems *problems, Error *error) {
    if (!has_area((const char *)shape->name)) {
        problem_add(problems, WARNING_BOX_EMPTY, entry->label_file, xml_line(shape), "a <%s> outlines no area",
                    (const char *)shape->name);
        return true;
    }
    Mark mark = {.label = {.occluded = number_or_zero(shape, "occluded") != 0, .difficult = is_difficult(shape)},
                 .name = xml_attribute(shape, "label"),
                 .line = xml_line(shape)};
    if (*mark.name && read_extent(shape, &mark.label.box))
        return entry_add_mark(entry, mark, error);
    problem_add(problems, FAULT_LABEL_BROKEN, entry->label_file, mark.line,
                "the <%s> lacks its label or a coordinate; correct or delete it", (const char *)shape->name);
    free(mark.name);
    entry->refused = true;
    return true;
}

static bool read_image(Reading *reading, const char *path, const xmlNode *image, Spellings *spellings, Error *error) {
    char *name = xml_attribute(image, "name"), *subset = xml_attribute(image, "subset");
    Entry *entry = reading_claim(reading, spellings, path, xml_line(image), subset, path_tidy(name), FORMAT_CVAT);
    if (entry) {
        entry->stated_width = number_or_zero(image, "width");
        entry->stated_height = number_or_zero(image, "height");
        entry->split = split_of_name(subset);
    }
    free(name);
    free(subset);
    for (const xmlNode *shape = image->children; entry && shape; shape = shape->next)
        if (shape->type == XML_ELEMENT_NODE && !is_kind(shape, "tag") &&
            !read_shape(shape, entry, reading->problems, error))
            return false;
    return true;
}

// Tasks that were exported one by one may list different labels, so these do not bind as a class list does.
static void read_labels(const xmlNode *root, Names *names) {
    const xmlNode *meta = xml_child(root, "meta");
    for (const xmlNode *owner = meta ? meta->children : NULL; owner; owner = owner->next) // a task, job or project
        for (const xmlNode *label = xml_child(xml_child(owner, "labels"), "label"); label;
             label = xml_next(label->next, "label")) {
            char *name = xml_child_text(label, "name"), *type = xml_child_text(label, "type");
            if (*name && (!*type || strcmp(type, "any") == 0 || has_area(type)))
                names_take(names, text_copy(name));
            free(name);
            free(type);
        }
}

bool read_cvat(Reading *reading, const char *path, Error *error) {
    xmlDoc *document = xml_read(path, error);
    if (!document)
        return false;
    const xmlNode *root = xml_next(document->children, "annotations");
    bool ok = !xml_child(root, "track") ||
              FAIL(error, "%s: is \"CVAT for video\", which is not read; export as \"CVAT for images\"", path);
    read_labels(root, &reading->favoured);
    Spellings spellings = {0};
    for (const xmlNode *image = xml_child(root, "image"); ok && image; image = xml_next(image->next, "image"))
        ok = read_image(reading, path, image, &spellings, error);
    spellings_free(&spellings);
    xmlFreeDoc(document);
    return ok;
}
