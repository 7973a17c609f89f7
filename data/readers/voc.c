// Pascal VOC XML, as LabelImg, CVAT and Roboflow write it.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"

#include <libxml/parser.h>
#include <string.h>

void read_voc_prepare(void) {
    xmlInitParser();
}

// The first element of that name among a node and those after it. Nothing looks deeper than an element's own
// children, so an object's parts and attributes are not mistaken for it.
static const xmlNode *find_from(const xmlNode *node, const char *name) {
    while (node && (node->type != XML_ELEMENT_NODE || strcasecmp((const char *)node->name, name) != 0))
        node = node->next;
    return node;
}

// Trimmed, and empty if there is no such child. The caller frees it.
static char *child_text(const xmlNode *parent, const char *name) {
    const xmlNode *child = parent ? find_from(parent->children, name) : NULL;
    xmlChar *content = child ? xmlNodeGetContent(child) : NULL;
    char *text = text_copy(content ? text_trim((char *)content) : "");
    xmlFree(content);
    return text;
}

static bool child_number(const xmlNode *parent, const char *name, double *number) {
    char *text = child_text(parent, name);
    bool ok = read_coordinate(text, number);
    free(text);
    return ok;
}

static bool has_flag(const xmlNode *object, const char *name) {
    char *text = child_text(object, name);
    double number;
    bool set = text_to_number(text, &number) ? number != 0 : !strcasecmp(text, "true") || !strcasecmp(text, "yes");
    free(text);
    return set;
}

static bool read_corners(const xmlNode *node, const char *path, Box *box, Problems *problems) {
    static const char *const names[] = {"xmin", "ymin", "xmax", "ymax"};
    double values[4];
    for (int i = 0; i < 4; i++)
        if (!child_number(node, names[i], &values[i])) {
            problem_add(problems, FAULT_LABEL_BROKEN, path, (int)xmlGetLineNo(node),
                        "the box's <%s> is missing or not a number; correct or delete the box", names[i]);
            return false;
        }
    *box = (Box){(float)values[0], (float)values[1], (float)values[2], (float)values[3]};
    return true;
}

static bool read_object(const xmlNode *object, Entry *entry, Problems *problems, Error *error) {
    char *name = child_text(object, "name");
    const xmlNode *node = find_from(object->children, "bndbox");
    if (!*name || !node)
        problem_add(problems, FAULT_LABEL_BROKEN, entry->label_file, (int)xmlGetLineNo(object),
                    "the object has no <%s>; correct or delete it", *name ? "bndbox" : "name");
    Mark mark = {.label = {.difficult = has_flag(object, "difficult"),
                           .crowd = has_flag(object, "crowd"),
                           .occluded = has_flag(object, "occluded")}};
    bool ok = true;
    for (; ok && *name && node; node = find_from(node->next, "bndbox"))
        if (read_corners(node, entry->label_file, &mark.label.box, problems)) {
            mark.name = text_copy(name);
            mark.line = (int)xmlGetLineNo(node);
            ok = entry_add_mark(entry, mark, error);
        }
    free(name);
    return ok;
}

static bool read_document(const xmlDoc *document, Entry *entry, Problems *problems, Error *error) {
    if (document->intSubset && document->intSubset->entities)
        return FAIL(error, "%s: defines XML entities, which are not read; write their text out", entry->label_file);
    const xmlNode *root = find_from(document->children, "annotation");
    if (!root)
        return FAIL(error, "%s: has no <annotation> at its root; export the labels as Pascal VOC", entry->label_file);
    const xmlNode *size = find_from(root->children, "size");
    if (!child_number(size, "width", &entry->stated_width) || !child_number(size, "height", &entry->stated_height))
        entry->stated_width = entry->stated_height = 0;
    for (const xmlNode *object = find_from(root->children, "object"); object;
         object = find_from(object->next, "object"))
        if (!read_object(object, entry, problems, error))
            return false;
    return true;
}

typedef struct {
    int line;
    char cause[200];
} Failure;

// Later errors only follow from the first.
static void keep_first_error(void *user, const xmlError *report) {
    Failure *failure = user;
    if (failure->cause[0] || report->level < XML_ERR_ERROR || !report->message)
        return;
    failure->line = report->line;
    snprintf(failure->cause, sizeof failure->cause, "%.*s", (int)strcspn(report->message, "\n"), report->message);
}

static xmlDoc *parse(const char *path, const char *bytes, size_t size, Error *error) {
    size_t blank = strspn(bytes, " \t\r\n");
    if (blank == size)
        return FAIL_NULL(error, "%s: the file is empty, as after a failed save; label the image again", path);
    size_t skipped = text_starts_with(bytes + blank, "<?xml") ? blank : 0;
    Failure failure = {0};
    xmlSetStructuredErrorFunc(&failure, (xmlStructuredErrorFunc)keep_first_error);
    xmlDoc *document = xmlReadMemory(bytes + skipped, (int)(size - skipped), NULL, NULL,
                                     XML_PARSE_NONET | XML_PARSE_BIG_LINES | XML_PARSE_COMPACT | XML_PARSE_NOBLANKS);
    xmlSetStructuredErrorFunc(NULL, NULL);
    if (!document)
        error_set(error, "%s:%d: broken XML (%s); %s", path, GREATER(failure.line, 1), failure.cause,
                  strstr(failure.cause, "UTF-") ? "save it as UTF-8" : "repair it, or label the image again");
    return document;
}

void read_voc(Entry *entry, Problems *problems) {
    Error error;
    size_t size;
    char *bytes = file_read(entry->label_file, LABEL_FILE_LIMIT, &size, &error);
    xmlDoc *document = bytes ? parse(entry->label_file, bytes, size, &error) : NULL;
    if (!document || !read_document(document, entry, problems, &error))
        problem_add_error(problems, FAULT_LABEL_BROKEN, &error);
    xmlFreeDoc(document);
    free(bytes);
}
