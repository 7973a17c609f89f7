#include "data/readers/xml.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <libxml/parser.h>
#include <string.h>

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

// Counted in the text, since the tree of that much would take hundreds of megabytes.
static bool check_counts(const char *path, const char *bytes, Error *error) {
    enum { MOST_ELEMENTS = 2000000 };
    static const char *const shapes[] = {"<bndbox", "<robndbox", "<box ", "<polygon ", "<mask ", "<ellipse "};
    size_t elements = 0, boxes = 0;
    for (const char *at = bytes; boxes <= MOST_MARKS && (at = strchr(at, '<')); at++) {
        if (at[1] == '/')
            continue;
        if (++elements > MOST_ELEMENTS)
            return FAIL(error, "%s: is over the limit of %d XML elements; export the labels in parts, or as COCO", path,
                        MOST_ELEMENTS);
        if (text_starts_with(at, "<image ")) // CVAT's next image
            boxes = 0;
        for (int i = 0; i < COUNT_OF(shapes); i++)
            boxes += text_starts_with(at, shapes[i]);
    }
    return marks_check_count(path, boxes, error);
}

static xmlDoc *parse(const char *path, const char *bytes, size_t size, Error *error) {
    size_t blank = strspn(bytes, " \t\r\n");
    if (blank == size)
        return FAIL_NULL(error, "%s: the file is empty, as after a failed save; label the image again", path);
    if (!check_counts(path, bytes, error))
        return NULL;
    size_t skipped = text_starts_with(bytes + blank, "<?xml") ? blank : 0;
    Failure failure = {0};
    xmlSetStructuredErrorFunc(&failure, (xmlStructuredErrorFunc)keep_first_error);
    xmlDoc *document = xmlReadMemory(bytes + skipped, (int)(size - skipped), NULL, NULL,
                                     XML_PARSE_NONET | XML_PARSE_BIG_LINES | XML_PARSE_COMPACT | XML_PARSE_NOBLANKS);
    xmlSetStructuredErrorFunc(NULL, NULL);
    if (!document)
        error_set(error, "%s:%d: broken XML (%s); %s", path, GREATER(failure.line, 1), failure.cause,
                  strstr(failure.cause, "UTF-") ? "save it as UTF-8" : "repair it, or label the image again");
    if (document && document->intSubset && (document->intSubset->entities || document->intSubset->pentities)) {
        xmlFreeDoc(document);
        return FAIL_NULL(error, "%s: defines XML entities, which are not read; write their text out", path);
    }
    return document;
}

xmlDoc *xml_read(const char *path, Error *error) {
    size_t size;
    char *bytes = file_read(path, LABEL_FILE_LIMIT, &size, error);
    xmlDoc *document = bytes ? parse(path, bytes, size, error) : NULL;
    free(bytes);
    return document;
}

const xmlNode *xml_next(const xmlNode *node, const char *name) {
    while (node && (node->type != XML_ELEMENT_NODE || strcasecmp((const char *)node->name, name) != 0))
        node = node->next;
    return node;
}

const xmlNode *xml_child(const xmlNode *parent, const char *name) {
    return parent ? xml_next(parent->children, name) : NULL;
}

static char *take_text(xmlChar *content) {
    char *text = text_copy(content ? text_trim(text_plain_spaces((char *)content)) : "");
    xmlFree(content);
    return text;
}

char *xml_child_text(const xmlNode *parent, const char *name) {
    const xmlNode *child = xml_child(parent, name);
    return take_text(child ? xmlNodeGetContent(child) : NULL);
}

char *xml_attribute(const xmlNode *node, const char *name) {
    return take_text(xmlGetProp(node, (const xmlChar *)name));
}

static bool take_number(char *text, double *number) {
    bool ok = read_coordinate(text, number);
    free(text);
    return ok;
}

bool xml_child_number(const xmlNode *parent, const char *name, double *number) {
    return take_number(xml_child_text(parent, name), number);
}

bool xml_attribute_number(const xmlNode *node, const char *name, double *number) {
    return take_number(xml_attribute(node, name), number);
}

int xml_line(const xmlNode *node) {
    return (int)xmlGetLineNo(node);
}
