// XML as label files use it. Nothing here reaches the network or another file.
#pragma once
#include "data/readers/reading.h"

#include <libxml/tree.h>

// A document that defines entities is refused. Free it with xmlFreeDoc.
xmlDoc *xml_read(const char *path, Error *error);

// The first element of that name among a node and those after it, or among a node's own children. Both accept NULL.
const xmlNode *xml_next(const xmlNode *node, const char *name);
const xmlNode *xml_child(const xmlNode *parent, const char *name);

// Trimmed, and empty if there is no such child or attribute. The caller frees both.
char *xml_child_text(const xmlNode *parent, const char *name);
char *xml_attribute(const xmlNode *node, const char *name);

// False unless it is there and is a number.
bool xml_child_number(const xmlNode *parent, const char *name, double *number);
bool xml_attribute_number(const xmlNode *node, const char *name, double *number);

int xml_line(const xmlNode *node);
