#include "data/json_list.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct JsonList {
    char *path, *temporary;
    FILE *file;
    size_t count;
};

static bool fail_to_write(const JsonList *list, Error *error) {
    return FAIL(error, "%s: cannot be written: %s", list->path, strerror(errno));
}

JsonList *json_list_open(const char *path, const char *before, Error *error) {
    JsonList *list = NEW(JsonList, 1);
    *list = (JsonList){.path = text_copy(path), .temporary = text_format("%s" PARTIAL_SUFFIX, path)};
    list->file = fopen(list->temporary, "wbe");
    if ((list->file && fprintf(list->file, "%s[", before) > 0) || fail_to_write(list, error))
        return list;
    json_list_free(list);
    return NULL;
}

void json_list_add(JsonList *list, json_t *entry) {
    fputs(list->count++ ? ",\n" : "\n", list->file);
    json_dumpf(entry, list->file, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(entry);
}

bool json_list_finish(JsonList *list, const char *after, Error *error) {
    fprintf(list->file, "\n]%s\n", after);
    bool written = fflush(list->file) == 0 && !ferror(list->file);
    return (written && rename(list->temporary, list->path) == 0) || fail_to_write(list, error);
}

void json_list_free(JsonList *list) {
    if (!list)
        return;
    if (list->file) {
        fclose(list->file);
        unlink(list->temporary);
    }
    free(list->path);
    free(list->temporary);
    free(list);
}

json_t *coco_entry(json_t *image_id, json_t *category_id, Box box, float score) {
    return json_pack("{so so s[ffff] sf}", "image_id", image_id, "category_id", category_id, "bbox", box.left, box.top,
                     (double)box.right - box.left, (double)box.bottom - box.top, "score", score);
}
