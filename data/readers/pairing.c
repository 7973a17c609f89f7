// Pairs the label files in a folder with its images, by path and stem alone.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"

#include <string.h>

// From the surest rule to the loosest; each works on what the earlier ones left.
typedef enum { RULE_BESIDE, RULE_KEY, RULE_ANY_CASE, RULE_PARENT, RULE_STEM, RULE_COUNT } Rule;

typedef struct {
    Reading *reading;
    const char *folder;
    const char **labels; // NULL once paired
    int label_count;
    const char **found;  // for each entry, its label file
    Table image_folders; // by folder_key
    Table label_folders; // the same for the labels that have been paired
} Pairing;

static char *key_under(Rule rule, const char *path) {
    if (rule == RULE_BESIDE)
        return text_format("%.*s", (int)(strrchr(path, '.') - path), path);
    char *key = path_key(path);
    if (rule == RULE_KEY)
        return key;
    if (image_is_named(key)) // a.jpg.xml
        *strrchr(key, '.') = 0;
    const char *start = rule == RULE_ANY_CASE ? key : path_name(key);
    if (rule == RULE_PARENT && start > key)
        for (start--; start > key && start[-1] != '/';)
            start--;
    char *lower = text_fold(start);
    free(key);
    return lower;
}

static char *folder_key(const Pairing *pairing, const char *path) {
    char *key = path_key(path_below(pairing->folder, path));
    key[path_name(key) - key] = 0;
    return key;
}

static void add_folder(const Pairing *pairing, Table *folders, const char *path) {
    char *key = folder_key(pairing, path);
    table_add(folders, key, 0);
    free(key);
}

// A label in spring/ whose image is gone must not take a namesake in winter/.
static bool has_own_images(const Pairing *pairing, const char *label) {
    char *key = folder_key(pairing, label);
    bool has = *key && table_find(&pairing->image_folders, key) >= 0;
    free(key);
    return has;
}

// Where labels were found in their proper place, a backup must not bring back one that was deleted.
static bool is_backup(const Pairing *pairing, const char *label) {
    static const char *const marks[] = {"backup", "bak/", "copy", "_old/", "-old/", " old/", ".old/", "/old/"};
    char *key = folder_key(pairing, label), *folders = text_format("/%s", key);
    bool backup = false;
    for (int i = 0; i < COUNT_OF(marks); i++)
        backup |= strcasestr(folders, marks[i]) != NULL;
    free(key);
    free(folders);
    return backup && pairing->label_folders.items;
}

static void apply_rule(Pairing *pairing, Rule rule) {
    Reading *reading = pairing->reading;
    Table keys = {0};
    int *rival = NEW(int, pairing->label_count), *taker = NEW(int, pairing->label_count); // indices plus one
    for (int i = 0; i < pairing->label_count; i++)
        if (pairing->labels[i] && (rule < RULE_PARENT || !(has_own_images(pairing, pairing->labels[i]) ||
                                                           is_backup(pairing, pairing->labels[i])))) {
            char *key = key_under(rule, path_below(pairing->folder, pairing->labels[i]));
            int first = table_add(&keys, key, i);
            rival[first] = first == i ? 0 : i + 1;
            free(key);
        }
    for (int i = 0; keys.items && i < reading->entry_count; i++) {
        const char *image = reading->entries[i].image;
        char *key = pairing->found[i] ? NULL : key_under(rule, path_below(pairing->folder, image));
        int label = key ? table_find(&keys, key) : -1;
        free(key);
        if (label < 0)
            continue;
        if (taker[label])
            problem_add(reading->problems, FAULT_PAIRING, pairing->labels[label], 0, "could be for %s or for %s",
                        reading->entries[taker[label] - 1].image, image);
        else if (rival[label])
            problem_add(reading->problems, FAULT_PAIRING, image, 0, "could be labelled by %s or by %s",
                        pairing->labels[label], pairing->labels[rival[label] - 1]);
        taker[label] = i + 1;
        pairing->found[i] = pairing->labels[label];
    }
    for (int i = 0; i < pairing->label_count; i++)
        if (taker[i]) {
            add_folder(pairing, &pairing->label_folders, pairing->labels[i]);
            pairing->labels[i] = NULL;
        }
    table_free(&keys);
    free(rival);
    free(taker);
}

// Most text files that pair with no image are not labels at all.
static bool is_stray_label(const Pairing *pairing, const char *path) {
    char *key = folder_key(pairing, path), *name = text_lower(path_name(path));
    bool stray = table_find(&pairing->label_folders, key) >= 0 && split_of_name(name) == SPLIT_NONE &&
                 !strstr(name, "readme") && !strstr(name, "licen") && !strstr(name, "classes");
    free(key);
    free(name);
    return stray || starts_like_yolo(path);
}

// A file that pairs with no image may hold the labels of many.
static void settle_unpaired(const Pairing *pairing, const char *path, LabelFormat format) {
    Reading *reading = pairing->reading;
    Error error;
    if (format == FORMAT_VOC && is_cvat(path)) {
        if (!read_cvat(reading, path, &error))
            problem_add_error(reading->problems, FAULT_LAYOUT, &error);
    } else if (format == FORMAT_CREATEML && !pairing->label_folders.items) {
        read_createml(reading, path, NULL);
    } else if (format != FORMAT_YOLO || is_stray_label(pairing, path)) {
        problem_add(reading->problems, WARNING_NO_IMAGE, path, 0, "no unlabelled image has its name");
    }
}

static void pair_format(Pairing *pairing, const Names *files, LabelFormat format, const char *extension) {
    Reading *reading = pairing->reading;
    pairing->labels = NEW(const char *, files->count);
    pairing->found = NEW(const char *, reading->entry_count);
    pairing->label_count = 0;
    for (int i = 0; i < files->count; i++)
        if (text_ends_with(files->items[i], extension) && !is_class_list(files->items[i]) &&
            (strcmp(extension, ".json") != 0 || json_label_format(files->items[i]) == format) &&
            !strcasestr(path_below(pairing->folder, files->items[i]), "ImageSets/"))
            pairing->labels[pairing->label_count++] = files->items[i];
    for (Rule rule = RULE_BESIDE; rule < RULE_COUNT; rule++)
        apply_rule(pairing, rule);
    for (int i = 0; i < reading->entry_count; i++) {
        Entry *entry = &reading->entries[i];
        if (pairing->found[i] && entry->label_file) {
            if (format != FORMAT_LABELME) // the source from which the other was converted
                problem_add(reading->problems, WARNING_TWO_FORMATS, entry->image, 0, "has %s and %s", entry->label_file,
                            pairing->found[i]);
        } else if (pairing->found[i]) {
            entry->label_file = text_copy(pairing->found[i]);
            entry->format = format;
            if (format == FORMAT_CREATEML)
                read_createml(reading, entry->label_file, entry);
            entry->refused |= format == FORMAT_LABELME;
            if (format == FORMAT_LABELME)
                problem_add(reading->problems, FAULT_LABEL_BROKEN, entry->label_file, 0,
                            "is LabelMe JSON, which is not read; convert it to VOC, YOLO or COCO");
        }
    }
    for (int i = 0; i < pairing->label_count; i++)
        if (pairing->labels[i])
            settle_unpaired(pairing, pairing->labels[i], format);
    table_free(&pairing->label_folders);
    free(pairing->labels);
    free(pairing->found);
}

void pair_labels(Reading *reading, const char *folder, const Names *files) {
    Pairing pairing = {.reading = reading, .folder = folder};
    for (int i = 0; i < reading->entry_count; i++)
        add_folder(&pairing, &pairing.image_folders, reading->entries[i].image);
    pair_format(&pairing, files, FORMAT_VOC, ".xml");
    pair_format(&pairing, files, FORMAT_YOLO, ".txt");
    pair_format(&pairing, files, FORMAT_CREATEML, ".json");
    pair_format(&pairing, files, FORMAT_LABELME, ".json");
    table_free(&pairing.image_folders);
}
