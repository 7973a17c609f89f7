// A folder as a labelling tool left it.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/description.h"

#include <string.h>

static bool has_usual_name(const char *path) {
    const char *name = path_name(path);
    return strcasecmp(name, "data.yaml") == 0 || strcasecmp(name, "dataset.yaml") == 0 ||
           strcasecmp(name, "obj.data") == 0;
}

// Files of these kinds also hold settings and calibrations.
static bool describes_data(const char *path) {
    Description description = {0};
    Error ignored;
    bool describes =
        description_parse(path, &description, &ignored) && (description.classes.count || description.class_file);
    description_free(&description);
    return describes;
}

// An archive unpacks into a folder of its own, and darknet keeps everything in data/.
static const char *description_above_all_images(const Names *files) {
    int first = 0;
    while (first < files->count && !has_usual_name(files->items[first]))
        first++;
    if (first == files->count)
        return NULL;
    const char *found = files->items[first];
    char *folder = text_format("%.*s", (int)(path_name(found) - found), found);
    for (int i = 0; found && i < files->count; i++)
        if (image_is_named(files->items[i]) && !text_starts_with(files->items[i], folder))
            found = NULL;
    free(folder);
    return found;
}

// Descriptions that were not followed, as of several exports side by side, still say what the labels' numbers mean.
static void consult_descriptions(Reading *reading, const char *root, const Names *files) {
    for (int i = 0; i < files->count; i++) {
        const char *path = files->items[i];
        if (!is_description(path) || (!has_usual_name(path) && strchr(path_below(root, path), '/')))
            continue;
        Description description = {0};
        Error error;
        char *folder = path_folder(path);
        if (description_parse(path, &description, &error)) {
            classes_offer(reading, path, &description.classes);
            description_tell_keypoints(&description, folder, reading);
        } else if (has_usual_name(path)) {
            problem_add_error(reading->problems, FAULT_CLASS_LIST, &error);
        }
        description_free(&description);
        free(folder);
    }
}

static bool follow_description(Reading *reading, const char *folder, const Names *files, Error *error) {
    const char *chosen = NULL, *rival = NULL;
    for (int i = 0; i < files->count; i++) {
        const char *path = files->items[i];
        if (strchr(path_below(folder, path), '/') || !is_description(path))
            continue;
        if (has_usual_name(path)) {
            chosen = path;
            rival = NULL;
            break;
        }
        if (describes_data(path)) {
            rival = chosen;
            chosen = path;
        }
    }
    if (rival)
        return FAIL(error, "%s: both %s and %s describe it; give one of them as the data", folder, rival, chosen);
    chosen = chosen ? chosen : description_above_all_images(files);
    Description description = {0};
    bool ok = !chosen || (description_parse(chosen, &description, error) &&
                          description_follow(reading, chosen, &description, true, error));
    description_free(&description);
    return ok;
}

static void read_class_lists(Reading *reading, const Names *files) {
    for (int i = 0; i < files->count; i++) {
        Names names = {0};
        Error error;
        if (!is_class_list(files->items[i]))
            continue;
        if (class_list_read(files->items[i], &names, &error))
            classes_offer(reading, files->items[i], &names);
        else
            problem_add_error(reading->problems, FAULT_CLASS_LIST, &error);
    }
}

static bool any_is_labelled(const Reading *reading) {
    for (int i = 0; i < reading->entry_count; i++)
        if (reading->entries[i].label_file)
            return true;
    return false;
}

static void forget_entries(Reading *reading) {
    for (int i = 0; i < reading->entry_count; i++)
        entry_free(&reading->entries[i]);
    reading->entry_count = 0;
    table_free(&reading->images);
}

// Among labelled images, one without a label is a background. A whole folder of them is more likely work still to do,
// masks or previews, and training on it would teach the model to miss things.
static void drop_unlabelled_folders(Reading *reading, const char *root) {
    enum { LABELLED, REPORTED };
    Table folders = {0};
    for (int i = 0; i < reading->entry_count; i++)
        if (reading->entries[i].label_file || reading->entries[i].split != SPLIT_NONE) {
            char *folder = path_folder(reading->entries[i].image);
            table_add(&folders, folder, LABELLED);
            free(folder);
        }
    int kept = 0;
    for (int i = 0; i < reading->entry_count; i++) {
        Entry *entry = &reading->entries[i];
        char *folder = path_folder(entry->image), *below = path_folder(path_below(root, entry->image));
        int state =
            strcasestr(below, "background") || strcasestr(below, "negative") ? LABELLED : table_find(&folders, folder);
        if (state < 0) {
            table_add(&folders, folder, REPORTED);
            problem_add(reading->problems, WARNING_FOLDER_UNLABELLED, folder, 0, "none of its images has a label file");
        }
        if (state == LABELLED)
            reading->entries[kept++] = *entry;
        else
            entry_free(entry);
        free(folder);
        free(below);
    }
    reading->entry_count = kept;
    table_free(&reading->images); // its indices no longer hold
    table_free(&folders);
}

// Folders give the splits that no list gave.
static void split_by_folders(Reading *reading, const char *root) {
    bool listed[SPLIT_NONE + 1] = {0};
    for (int i = 0; i < reading->entry_count; i++)
        listed[reading->entries[i].split] = true;
    for (int i = 0; i < reading->entry_count; i++) {
        Split split = split_of_folders(path_below(root, reading->entries[i].image));
        if (reading->entries[i].split == SPLIT_NONE && !listed[split])
            reading->entries[i].split = split;
    }
}

static bool read_files(Reading *reading, const char *folder, const Names *files, Error *error) {
    if (!follow_description(reading, folder, files, error))
        return false;
    if (reading->entry_count) {
        if (!reading->class_source)
            read_class_lists(reading, files);
        return true;
    }
    if (reading->problems->fault_count) // its lists name only missing images
        return true;
    for (int i = 0; i < files->count; i++)
        if (image_is_named(files->items[i]) || image_awaits_conversion(files->items[i]))
            reading_entry(reading, files->items[i]);
    if (!reading->entry_count)
        return true;
    pair_labels(reading, folder, files);
    if (!any_is_labelled(reading)) {
        forget_entries(reading);
        return reading->problems->fault_count || read_coco_files(reading, folder, files, error);
    }
    coco_report_unread(reading, files);
    consult_descriptions(reading, folder, files);
    read_class_lists(reading, files);
    read_split_lists(reading, folder, files);
    split_by_folders(reading, folder);
    drop_unlabelled_folders(reading, folder);
    return true;
}

bool read_folder(Reading *reading, const char *folder, Error *error) {
    Names files = {0};
    bool ok = folder_list(folder, &files, error) && read_files(reading, folder, &files, error);
    names_free(&files);
    return ok;
}
