// COCO JSON: one file with the images, categories and annotations of a split.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/json_stream.h"
#include "data/readers/reading.h"

#include <math.h>
#include <string.h>

// An image or a category.
typedef struct {
    char *id, *name;
    double width, height;
    int line;
    bool heading, has_members; // Roboflow lists the project as category 0, above the real ones
} Item;

typedef struct {
    char *image, *category; // the category is NULL if the annotation is malformed
    Mark mark;
} Annotation;

typedef struct {
    Item *images, *categories;
    Annotation *annotations;
    int image_count, category_count, annotation_count;
} Coco;

static double number_or_zero(const json_t *element, const char *key) {
    double number;
    json_to_number(json_object_get(element, key), &number);
    return number;
}

static bool add_item(const json_t *element, const char *name_key, int line, Item **items, int *count, Error *error) {
    Item item = {json_id(element, "id"),
                 json_id(element, name_key),
                 number_or_zero(element, "width"),
                 number_or_zero(element, "height"),
                 line,
                 false,
                 false};
    const char *above = json_string_value(json_object_get(element, "supercategory"));
    item.heading = item.id && strcmp(item.id, "0") == 0 && above && strcmp(above, "none") == 0;
    if (*count && (*items)->name && above && strcmp(above, (*items)->name) == 0)
        (*items)->has_members = true;
    APPEND(*items, *count, item);
    return (item.id && item.name && *item.name) ||
           FAIL(error, "an entry lacks its id or its %s; export the labels again", name_key);
}

static bool add_annotation(Coco *coco, const json_t *element, int line, Error *error) {
    const json_t *box = json_object_get(element, "bbox");
    double values[4] = {0};
    bool ok = json_array_size(box) == 4;
    for (int i = 0; ok && i < 4; i++)
        ok = json_to_number(json_array_get(box, i), &values[i]);
    Label label = {{(float)values[0], (float)values[1], (float)(values[0] + values[2]), (float)(values[1] + values[3])},
                   .crowd = number_or_zero(element, "iscrowd") != 0,
                   .occluded = number_or_zero(json_object_get(element, "attributes"), "occluded") != 0};
    label.box =
        box_around_turned(label.box, number_or_zero(json_object_get(element, "attributes"), "rotation") * M_PI / 180);
    Annotation annotation = {
        json_id(element, "image_id"), ok ? json_id(element, "category_id") : NULL, {label, NULL, line}};
    APPEND(coco->annotations, coco->annotation_count, annotation);
    return annotation.image ||
           FAIL(error, "annotation %d has no image_id; correct or delete it", coco->annotation_count);
}

static bool visit(void *user, const char *key, const json_t *element, int line, Error *error) {
    Coco *coco = user;
    if (strcmp(key, "images") == 0)
        return add_item(element, "file_name", line, &coco->images, &coco->image_count, error);
    if (strcmp(key, "categories") == 0)
        return add_item(element, "name", line, &coco->categories, &coco->category_count, error);
    return strcmp(key, "annotations") != 0 || add_annotation(coco, element, line, error);
}

static void free_items(Item *items, int count) {
    for (int i = 0; i < count; i++) {
        free(items[i].id);
        free(items[i].name);
    }
    free(items);
}

static void coco_free(Coco *coco) {
    free_items(coco->images, coco->image_count);
    free_items(coco->categories, coco->category_count);
    for (int i = 0; i < coco->annotation_count; i++) {
        free(coco->annotations[i].image);
        free(coco->annotations[i].category);
    }
    free(coco->annotations);
}

static int compare_ids(const void *first, const void *second) {
    return strverscmp(((const Item *)first)->id, ((const Item *)second)->id);
}

static bool index_item(Table *ids, const Item *item, int index, const char *path, Error *error) {
    if (table_find(ids, item->id) >= 0)
        return FAIL(error, "%s:%d: the id %s of '%s' is used twice; export the labels again", path, item->line,
                    item->id, item->name);
    table_add(ids, item->id, index);
    return true;
}

static bool is_mere_heading(const Coco *coco, const Item *category) {
    bool mere = category->heading && category->has_members;
    for (int i = 0; mere && i < coco->annotation_count; i++)
        mere = !coco->annotations[i].category || strcmp(coco->annotations[i].category, category->id) != 0;
    return mere;
}

// Each file has its own ids, so files share classes by name.
static bool add_categories(Reading *reading, const char *path, Coco *coco, Table *ids, Error *error) {
    qsort(coco->categories, coco->category_count, sizeof(Item), compare_ids);
    Table names = {0};
    for (int i = 0; i < reading->classes.count; i++)
        table_add(&names, reading->classes.items[i], i);
    bool ok = true;
    for (int i = 0; ok && i < coco->category_count; i++) {
        if (is_mere_heading(coco, &coco->categories[i]))
            continue;
        const char *name = text_trim(coco->categories[i].name);
        int index = table_add(&names, name, reading->classes.count);
        if (index == reading->classes.count)
            names_take(&reading->classes, text_copy(name));
        ok = index_item(ids, &coco->categories[i], index, path, error);
    }
    table_free(&names);
    if (!reading->class_source)
        reading->class_source = text_copy(path);
    return ok;
}

// The images of annotations/instances_val2017.json may be in val2017, images/val2017 or images, beside or above it.
static Names image_folders(const char *path) {
    char *folder = path_folder(path), *stem = path_stem(path);
    const char *split = strrchr(stem, '_') ? strrchr(stem, '_') + 1 : stem, *name = path_name(folder);
    char *parent = !*name || name[0] == '.' ? path_join(folder, "..") : path_folder(folder);
    char *nested = path_join("images", split);
    const char *const homes[] = {folder, parent}, *const places[] = {split, nested, "", "images", "JPEGImages", "data"};
    Names folders = {0};
    for (int home = 0; home < COUNT_OF(homes); home++)
        for (int place = 0; place < COUNT_OF(places); place++) {
            char *candidate = *places[place] ? path_join(homes[home], places[place]) : text_copy(homes[home]);
            if (folder_exists(candidate))
                names_take(&folders, candidate);
            else
                free(candidate);
        }
    free(folder);
    free(stem);
    free(parent);
    free(nested);
    return folders;
}

enum { SKIPPED = MOST_FILES + 1 }; // in place of an entry's index

static int add_image(Reading *reading, const char *path, Spellings *spellings, const Names *folders, Item *item,
                     Split split, int *overlap) {
    const char *name = path_tidy(item->name);
    char *image = spellings_locate(spellings, folders, name);
    if (!image) {
        problem_add(reading->problems, FAULT_IMAGE_MISSING, path, item->line, "%s is not in or near its folder", name);
        reading->missing[split]++;
        return SKIPPED;
    }
    Entry *entry = reading_entry(reading, image);
    free(image);
    if (entry->label_file && entry->split == split)
        problem_add(reading->problems, FAULT_LAYOUT, path, item->line, "%s is already in %s; keep one of the two", name,
                    entry->label_file);
    entry_set_split(entry, split, overlap);
    if (entry->label_file)
        return SKIPPED;
    entry->label_file = text_copy(path);
    entry->format = FORMAT_COCO;
    entry->stated_width = item->width;
    entry->stated_height = item->height;
    return (int)(entry - reading->entries);
}

static bool add_mark(Reading *reading, const char *path, Annotation *annotation, int number, const Table *images,
                     const Table *categories, Error *error) {
    int image = table_find(images, annotation->image), line = annotation->mark.line;
    int category = annotation->category ? table_find(categories, annotation->category) : -1;
    Entry *entry = image >= 0 && image != SKIPPED ? &reading->entries[image] : NULL;
    annotation->mark.label.class_index = category;
    if (image >= 0 && category >= 0)
        return !entry || entry_add_mark(entry, annotation->mark, error);
    if (entry)
        entry->refused = true;
    if (!annotation->category)
        problem_add(reading->problems, FAULT_LABEL_BROKEN, path, line,
                    "annotation %d needs a category_id and a bbox of four numbers; correct or delete it", number);
    else
        problem_add(reading->problems, FAULT_LABEL_BROKEN, path, line,
                    "annotation %d is of %s %s, which is not listed; correct or delete it", number,
                    image < 0 ? "image" : "category", image < 0 ? annotation->image : annotation->category);
    return true;
}

static bool add_contents(Reading *reading, const char *path, Coco *coco, Split split, Error *error) {
    if (!coco->image_count || !coco->category_count)
        return FAIL(error, "%s: has no %s; export the labels as COCO", path,
                    coco->image_count ? "categories" : "images");
    Table images = {0}, categories = {0};
    Names folders = image_folders(path);
    Spellings spellings = {0};
    bool ok = add_categories(reading, path, coco, &categories, error);
    int overlap = 0;
    for (int i = 0; ok && i < coco->image_count; i++) {
        int index = add_image(reading, path, &spellings, &folders, &coco->images[i], split, &overlap);
        if (index != SKIPPED)
            reading->entries[index].coco_place = i;
        ok = index_item(&images, &coco->images[i], index, path, error);
    }
    reading_report_overlap(reading, path, overlap);
    for (int i = 0; ok && i < coco->annotation_count; i++)
        ok = add_mark(reading, path, &coco->annotations[i], i + 1, &images, &categories, error);
    names_free(&folders);
    spellings_free(&spellings);
    table_free(&images);
    table_free(&categories);
    return ok;
}

bool read_coco(Reading *reading, const char *path, Split split, Error *error) {
    Coco coco = {0};
    bool ok = json_stream(path, visit, &coco, error) && add_contents(reading, path, &coco, split, error);
    coco_free(&coco);
    return ok;
}
