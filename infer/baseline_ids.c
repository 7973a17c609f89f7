#include "infer/baseline_ids.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/finder.h"
#include "data/readers/json_stream.h"
#include "data/readers/paths.h"

#include <glib.h>
#include <string.h>

// The tables' values are indices, or one of these.
enum { ABSENT = -1, LEFT_OUT = MOST_FILES + 1, AMBIGUOUS };

#define NAME_THEM "name the ids from 0 on, as in --classes background,trunk,person"

struct BaselineIds {
    const Dataset *dataset;
    SampleFinder finder;
    const char *coco_file;   // the first of those that label the scored images, or NULL
    Table images, twice;     // by id: from those files or else, for ids that are numbers, from the images' stems
    Table categories, names; // by id, and by name in lower case
    bool named;              // the user has named the categories
    int lowest, highest;     // of the ids that could only be taken as numbers of classes
};

// One COCO file while it is read.
typedef struct {
    BaselineIds *ids;
    Table places; // from an image's place in the file to its sample
    int count;
} Listing;

static void add_image(BaselineIds *ids, const char *id, int sample) {
    if (table_add(&ids->images, id, sample) != sample)
        table_add(&ids->twice, id, 0);
}

static int class_named(const BaselineIds *ids, char *name) {
    int index = table_find(&ids->names, text_trim(name));
    char *lower = text_lower(text_trim(name));
    index = index < 0 ? table_find(&ids->names, lower) : index;
    free(lower);
    return index < 0 ? LEFT_OUT : index;
}

static bool note_id(void *user, const char *key, const json_t *element, int line, Error *error) {
    (void)line;
    Listing *listing = user;
    BaselineIds *ids = listing->ids;
    char *id = json_id(element, "id"), *name = json_id(element, "name");
    bool ok = true;
    if (id && strcmp(key, "images") == 0) {
        char *place = text_format("%d", listing->count++);
        int sample = table_find(&listing->places, place);
        add_image(ids, id, sample < 0 ? LEFT_OUT : sample);
        free(place);
    } else if (id && name && !ids->named && strcmp(key, "categories") == 0) {
        int index = class_named(ids, name);
        ok = table_add(&ids->categories, id, index) == index ||
             FAIL(error, "category %s is another class in %s; " NAME_THEM, id, ids->coco_file);
    }
    free(id);
    free(name);
    return ok;
}

static bool read_listing(BaselineIds *ids, const char *path, Error *error) {
    Listing listing = {.ids = ids};
    for (int i = 0; i < ids->dataset->sample_count; i++) {
        const Sample *sample = &ids->dataset->samples[i];
        if (!sample->coco_file || strcmp(sample->coco_file, path) != 0)
            continue;
        char *place = text_format("%d", sample->coco_place);
        table_add(&listing.places, place, i);
        free(place);
    }
    ids->coco_file = ids->coco_file ? ids->coco_file : path;
    bool ok = json_stream(path, note_id, &listing, error);
    table_free(&listing.places);
    return ok;
}

static bool read_listings(BaselineIds *ids, const Subset *samples, Error *error) {
    Table files = {0};
    bool ok = true;
    for (int i = 0; ok && i < samples->count; i++) {
        const char *path = ids->dataset->samples[samples->indices[i]].coco_file;
        if (path && table_add(&files, path, i) == i)
            ok = read_listing(ids, path, error);
    }
    table_free(&files);
    return ok;
}

// YOLOv5 and others give 000139.jpg the id 139.
static void index_numbered_stems(BaselineIds *ids) {
    for (int i = 0; i < ids->dataset->sample_count; i++) {
        char *stem = path_stem(ids->dataset->samples[i].name);
        size_t length = strlen(stem);
        if (length && strspn(stem, "0123456789") == length)
            add_image(ids, stem + LESSER(strspn(stem, "0"), length - 1), i);
        free(stem);
    }
}

static void index_classes(BaselineIds *ids, const char *categories) {
    for (int i = 0; i < ids->dataset->class_count; i++)
        table_add(&ids->names, ids->dataset->class_names[i], i);
    for (int i = 0; i < ids->dataset->class_count; i++) {
        char *lower = text_lower(ids->dataset->class_names[i]);
        table_add(&ids->names, lower, i);
        free(lower);
    }
    char **names = g_strsplit(categories ? categories : "", ",", -1);
    for (int i = 0; names[i]; i++) {
        char *id = text_format("%d", i);
        table_add(&ids->categories, id, class_named(ids, names[i]));
        free(id);
    }
    g_strfreev(names);
}

BaselineIds *baseline_ids_create(const Subset *samples, const char *categories, Error *error) {
    BaselineIds *ids = NEW(BaselineIds, 1);
    *ids = (BaselineIds){.dataset = samples->dataset,
                         .finder = sample_finder_create(samples->dataset),
                         .named = categories != NULL,
                         .lowest = MOST_FILES,
                         .highest = ABSENT};
    index_classes(ids, categories);
    if (!read_listings(ids, samples, error)) {
        baseline_ids_free(ids);
        return NULL;
    }
    if (!ids->coco_file)
        index_numbered_stems(ids);
    return ids;
}

void baseline_ids_free(BaselineIds *ids) {
    if (!ids)
        return;
    sample_finder_free(&ids->finder);
    table_free(&ids->images);
    table_free(&ids->twice);
    table_free(&ids->categories);
    table_free(&ids->names);
    free(ids);
}

static int sample_named(const BaselineIds *ids, const char *name) {
    int parts, found = sample_find(&ids->finder, name, &parts);
    return found == FOUND_SEVERAL ? AMBIGUOUS : found;
}

bool baseline_find_sample(const BaselineIds *ids, const json_t *entry, int *sample, Error *error) {
    const char *file = json_string_value(json_object_get(entry, "file_name"));
    char *id = json_id(entry, "image_id");
    int found = file ? sample_named(ids, file) : ABSENT;
    if (id && (!file || (ids->coco_file && (found == ABSENT || found == AMBIGUOUS)))) {
        found = table_find(&ids->twice, id) < 0 ? table_find(&ids->images, id) : AMBIGUOUS;
        if (found == ABSENT && json_is_string(json_object_get(entry, "image_id")))
            found = sample_named(ids, id);
    }
    const char *shown = file ? file : id;
    if (!shown)
        error_set(error, "a detection has no image_id; give a COCO results file");
    else if (found == AMBIGUOUS)
        error_set(error, "the image '%s' could be any of several; give each detection a file_name with its folder",
                  shown);
    else if (found == ABSENT && ids->coco_file)
        error_set(error, "the image '%s' is not in %s; choose the --split that the detections were made on", shown,
                  ids->coco_file);
    else if (found == ABSENT)
        error_set(error,
                  "no image of %s is named '%s'; give as the data the COCO file that the ids come from, or give each "
                  "detection a file_name",
                  ids->dataset->root, shown);
    free(id);
    *sample = found == LEFT_OUT ? -1 : found;
    return found != ABSENT && found != AMBIGUOUS;
}

static bool class_of_id(BaselineIds *ids, char *id, int *class_index, Error *error) {
    double number;
    *class_index = table_find(&ids->categories, id);
    if (*class_index != ABSENT)
        return true;
    if (!text_to_number(id, &number)) {
        *class_index = class_named(ids, id);
        return true;
    }
    if (ids->named || ids->coco_file)
        return FAIL(error, "the category_id %s is not in %s; " NAME_THEM, id,
                    ids->named ? "--classes" : ids->coco_file);
    if (number < 0 || number > ids->dataset->class_count || number != (int)number)
        return FAIL(error, "the category_id %s does not number one of the data's %d classes; " NAME_THEM, id,
                    ids->dataset->class_count);
    *class_index = (int)number;
    ids->lowest = LESSER(ids->lowest, *class_index);
    ids->highest = GREATER(ids->highest, *class_index);
    return true;
}

bool baseline_find_class(BaselineIds *ids, const json_t *entry, int *class_index, Error *error) {
    char *id = json_id(entry, "category_id"), *name = ids->named ? NULL : json_id(entry, "category_name");
    bool ok = id || name || FAIL(error, "a detection has no category_id; give a COCO results file");
    if (name)
        *class_index = class_named(ids, name);
    else if (id)
        ok = class_of_id(ids, id, class_index, error);
    free(name);
    if (ok && *class_index == LEFT_OUT)
        *class_index = -1;
    free(id);
    return ok;
}

bool baseline_first_class(const BaselineIds *ids, int *first, Error *error) {
    int count = ids->dataset->class_count;
    *first = ids->highest == count;
    if (ids->highest == ABSENT)
        return true;
    if ((ids->lowest == 0) == *first)
        return FAIL(error,
                    "its category ids run from %d to %d, which does not show how they number the data's %d "
                    "classes; " NAME_THEM,
                    ids->lowest, ids->highest, count);
    log_note("Taking category ids to number the data's classes in order: %d is %s. --classes names them otherwise.",
             *first, ids->dataset->class_names[0]);
    return true;
}
