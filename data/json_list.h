// A JSON file whose one long list is written as its entries come. It appears at its path only once it is whole.
#pragma once
#include "base/error.h"
#include "base/image.h"

#include <jansson.h>

typedef struct JsonList JsonList;

// `before` and `after` are the file's text on either side of the list.
JsonList *json_list_open(const char *path, const char *before, Error *error);
void json_list_add(JsonList *list, json_t *entry); // takes it over
bool json_list_finish(JsonList *list, const char *after, Error *error);
void json_list_free(JsonList *list);

// An entry of COCO's results, with which one of its annotations starts too. Takes over the ids.
json_t *coco_entry(json_t *image_id, json_t *category_id, Box box, float score);
