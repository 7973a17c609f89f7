#include "infer/coco_results.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/json_list.h"
#include "data/readers/json_stream.h"

#include <string.h>

// The ids in one COCO file, as it writes them: each file has its own, and they may be numbers or strings.
typedef struct {
    const char *path;
    json_t *images;     // an array, in the file's order
    json_t *categories; // an object, by name
} Ids;

struct CocoResults {
    const Dataset *dataset;
    int *data_classes; // for each of the model's classes, or NONE
    Ids *ids;
    int ids_count;
    JsonList *list;
};

static bool note_id(void *user, const char *key, const json_t *element, int line, Error *error) {
    (void)line;
    (void)error;
    Ids *ids = user;
    if (strcmp(key, "images") == 0)
        json_array_append(ids->images, json_object_get(element, "id"));
    if (strcmp(key, "categories") == 0) {
        const json_t *given = json_object_get(element, "name");
        char *name = json_is_string(given) ? text_copy(json_string_value(given))
                                           : text_format("%.17g", json_number_value(given));
        json_object_set(ids->categories, text_trim(name), json_object_get(element, "id"));
        free(name);
    }
    return true;
}

static const Ids *find_ids(const CocoResults *results, const Sample *sample) {
    for (int i = 0; sample->coco_file && i < results->ids_count; i++)
        if (strcmp(results->ids[i].path, sample->coco_file) == 0)
            return &results->ids[i];
    return NULL;
}

static bool read_ids(CocoResults *results, const Subset *samples, Error *error) {
    for (int i = 0; i < samples->count; i++) {
        const Sample *sample = subset_sample(samples, i);
        if (!sample->coco_file || find_ids(results, sample))
            continue;
        APPEND(results->ids, results->ids_count, (Ids){sample->coco_file, json_array(), json_object()});
        if (!json_stream(sample->coco_file, note_id, &results->ids[results->ids_count - 1], error))
            return false;
    }
    return true;
}

static int *find_data_classes(const Dataset *dataset, const Model *model) {
    int count = model->graph.heads.class_count;
    int *matches = dataset_match_classes(dataset, model->class_names, count), *data_classes = NEW(int, count);
    for (int i = 0; i < count; i++)
        data_classes[i] = NONE;
    for (int i = 0; i < dataset->class_count; i++)
        if (matches[i] >= 0)
            data_classes[matches[i]] = i;
    free(matches);
    return data_classes;
}

CocoResults *coco_results_open(const char *path, const Subset *samples, const Model *model, Error *error) {
    CocoResults *results = NEW(CocoResults, 1);
    *results = (CocoResults){.dataset = samples->dataset, .data_classes = find_data_classes(samples->dataset, model)};
    if (read_ids(results, samples, error))
        results->list = json_list_open(path, "", error);
    if (results->list)
        return results;
    coco_results_free(results);
    return NULL;
}

void coco_results_free(CocoResults *results) {
    json_list_free(results->list);
    for (int i = 0; i < results->ids_count; i++) {
        json_decref(results->ids[i].images);
        json_decref(results->ids[i].categories);
    }
    free(results->ids);
    free(results->data_classes);
    free(results);
}

// These two return a new reference, or NULL if there is no such id.
static json_t *image_id(const CocoResults *results, const Ids *ids, const Sample *sample) {
    return ids ? json_incref(json_array_get(ids->images, (size_t)sample->coco_place))
               : json_integer(sample - results->dataset->samples);
}

static json_t *category_id(const CocoResults *results, const Ids *ids, int model_class) {
    int index = results->data_classes[model_class];
    if (index == NONE)
        return NULL;
    return ids ? json_incref(json_object_get(ids->categories, results->dataset->class_names[index]))
               : json_integer(index);
}

void coco_results_add(void *observer, const Sample *sample, Detections found) {
    CocoResults *results = observer;
    const Ids *ids = find_ids(results, sample);
    for (const Detection *item = found.items; item < found.items + found.count; item++) {
        json_t *category = category_id(results, ids, item->class_index);
        if (!category)
            continue;
        json_t *entry = coco_entry(image_id(results, ids, sample), category, item->box, item->score);
        json_object_set_new(entry, "file_name", json_string(sample->name)); // left out unless it is UTF-8
        json_object_set_new(entry, "category_name",
                            json_string(results->dataset->class_names[results->data_classes[item->class_index]]));
        json_list_add(results->list, entry);
    }
}

bool coco_results_finish(CocoResults *results, Error *error) {
    return json_list_finish(results->list, "", error);
}
