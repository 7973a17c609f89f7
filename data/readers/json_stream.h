// Walks a JSON object's arrays one element at a time. As one tree, COCO's 450 MB of labels would take gigabytes.
#pragma once
#include "base/error.h"

#include <jansson.h>

// Gets each element of each array in the object, with the array's key. Its errors are given the file and the line.
typedef bool (*JsonVisitor)(void *user, const char *key, const json_t *element, int line, Error *error);

bool json_stream(const char *path, JsonVisitor visit, void *user, Error *error);

// The same for a file that is one array. The key is empty.
bool json_stream_array(const char *path, JsonVisitor visit, void *user, Error *error);

// A member that is a number or a string, as text that the caller frees. NULL for anything else.
char *json_id(const json_t *element, const char *key);

// Some converters quote their numbers.
bool json_to_number(const json_t *value, double *number);
