// Pascal VOC XML, as LabelImg, CVAT and Roboflow write it.
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/xml.h"

#include <libxml/parser.h>
#include <math.h>
#include <string.h>

void read_voc_prepare(void) {
    xmlInitParser();
}

static bool has_flag(const xmlNode *object, const char *name) {
    char *text = xml_child_text(object, name);
    bool set = read_flag(text);
    free(text);
    return set;
}

// CVAT writes a turned box as if it were straight, with its angle among the attributes.
static double angle_of(const xmlNode *object) {
    double degrees = 0;
    for (const xmlNode *node = xml_child(xml_child(object, "attributes"), "attribute"); node;
         node = xml_next(node->next, "attribute")) {
        char *name = xml_child_text(node, "name");
        if (strcmp(name, "rotation") == 0 && !xml_child_number(node, "value", &degrees))
            degrees = 0;
        free(name);
    }
    return degrees * M_PI / 180;
}

// A <bndbox>, or roLabelImg's <robndbox>.
static bool is_box(const xmlNode *node) {
    return node->type == XML_ELEMENT_NODE && text_ends_with((const char *)node->name, "bndbox");
}

static const xmlNode *next_box(const xmlNode *node) {
    while (node && !is_box(node))
        node = node->next;
    return node;
}

static bool read_box(const xmlNode *node, double angle, const char *path, Box *box, Problems *problems) {
    static const char *const names[][6] = {{"xmin", "ymin", "xmax", "ymax"}, {"cx", "cy", "w", "h", "angle"}};
    bool turned = xml_child(node, "cx") != NULL;
    double v[5] = {0};
    for (int i = 0; names[turned][i]; i++)
        if (!xml_child_number(node, names[turned][i], &v[i])) {
            problem_add(problems, FAULT_LABEL_BROKEN, path, xml_line(node),
                        "the box's <%s> is missing or not a number; correct or delete the box", names[turned][i]);
            return false;
        }
    *box = turned ? box_around_turned(box_of_centre(v[0], v[1], v[2], v[3]), v[4])
                  : box_around_turned((Box){(float)v[0], (float)v[1], (float)v[2], (float)v[3]}, angle);
    return true;
}

// Only an object's own children are looked at, so its parts and attributes are not mistaken for it.
static bool read_object(const xmlNode *object, Entry *entry, Problems *problems, Error *error) {
    char *name = xml_child_text(object, "name");
    const xmlNode *node = next_box(object->children);
    if (!*name || !node)
        problem_add(problems, FAULT_LABEL_BROKEN, entry->label_file, xml_line(object),
                    "the object has no <%s>; correct or delete it", *name ? "bndbox" : "name");
    Mark mark = {.label = {.difficult = has_flag(object, "difficult"),
                           .crowd = has_flag(object, "crowd"),
                           .occluded = has_flag(object, "occluded")}};
    double angle = angle_of(object);
    bool ok = true;
    for (; ok && *name && node; node = next_box(node->next))
        if (read_box(node, angle, entry->label_file, &mark.label.box, problems)) {
            mark.name = text_copy(name);
            mark.line = xml_line(node);
            ok = entry_add_mark(entry, mark, error);
        }
    free(name);
    return ok;
}

// A box that is neither an object's own nor a part's, and so would be passed over. libxml2 limits the depth.
static const xmlNode *find_misplaced(const xmlNode *parent, const xmlNode *root) {
    bool is_object = parent->parent == root && strcasecmp((const char *)parent->name, "object") == 0;
    for (const xmlNode *node = parent->children; node; node = node->next) {
        if (node->type != XML_ELEMENT_NODE || strncasecmp((const char *)node->name, "part", 4) == 0)
            continue;
        const xmlNode *found = !is_box(node) ? find_misplaced(node, root) : is_object ? NULL : node;
        if (found)
            return found;
    }
    return NULL;
}

static bool read_document(const xmlDoc *document, Entry *entry, Problems *problems, Error *error) {
    const xmlNode *root = xml_next(document->children, "annotation");
    if (!root)
        return FAIL(error, "%s: has no <annotation> at its root; export the labels as Pascal VOC", entry->label_file);
    const xmlNode *misplaced = find_misplaced(root, root);
    if (misplaced)
        return FAIL(error, "%s:%d: the box is not in an <object> directly under <annotation>; move it there",
                    entry->label_file, xml_line(misplaced));
    const xmlNode *size = xml_child(root, "size");
    if (!xml_child_number(size, "width", &entry->stated_width) ||
        !xml_child_number(size, "height", &entry->stated_height))
        entry->stated_width = entry->stated_height = 0;
    for (const xmlNode *object = xml_child(root, "object"); object; object = xml_next(object->next, "object"))
        if (!read_object(object, entry, problems, error))
            return false;
    return true;
}

void read_voc(Entry *entry, Problems *problems) {
    Error error;
    xmlDoc *document = xml_read(entry->label_file, &error);
    if (!document || !read_document(document, entry, problems, &error))
        problem_add_error(problems, FAULT_LABEL_BROKEN, &error);
    xmlFreeDoc(document);
}
