// Keeps what commands write out of data sets.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/readers/paths.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>

// Follows the links in as much of the path as exists.
static char *path_resolve(const char *path) {
    char *real = realpath(path, NULL), *parent = path_folder(path);
    if (!real && strcmp(parent, path) != 0) {
        char *outer = path_resolve(parent);
        char *joined = outer ? path_absolute(outer, path_name(path)) : NULL;
        real = joined ? realpath(joined, NULL) : NULL; // ".." may have led back to what exists
        if (real)
            free(joined);
        else
            real = joined;
        free(outer);
    }
    free(parent);
    return real;
}

static bool refuse(const char *path, const char *root, Error *error) {
    return FAIL(error, "%s: lies inside the data set %s, which is never written to; choose a place outside it", path,
                root);
}

bool dataset_check_output(const Dataset *dataset, const char *path, Error *error) {
    char *root = path_resolve(dataset->root), *output = path_resolve(path);
    bool inside = root && output && path_lies_within(root, output);
    free(root);
    free(output);
    return !inside || refuse(path, dataset->root, error);
}

static bool is_named(const char *name, const char *pattern) {
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool has_label_beside(const char *folder, const char *image, const char *extension) {
    char *path = text_format("%s/%.*s.%s", folder, (int)(strrchr(image, '.') - image), image, extension);
    bool has = file_exists(path);
    free(path);
    return has;
}

// By the folder's own entries: images or folders of them, together with labels.
static bool holds_labelled_images(const char *folder, bool has_classes) {
    int most_notes = has_classes ? 0 : 2; // a few photos may have text files beside them that are no labels
    DIR *listing = opendir(folder);
    bool images = false, labels = false;
    int texts = 0;
    for (const struct dirent *entry; listing && !(images && labels) && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        bool image = image_is_named(name);
        images |= image || is_named(name, "@(images|JPEGImages|train|val|valid)?(20[0-9][0-9])");
        labels |= is_named(name, "@(labels|annotations|instances*.json|*annotations*.json)");
        if (image)
            labels |= has_label_beside(folder, name, "xml") ||
                      (has_label_beside(folder, name, "txt") && ++texts > most_notes);
    }
    if (listing)
        closedir(listing);
    return images && labels;
}

// A class list also claims the labelled folders next to it, as in a set with a folder for each season or split.
static bool looks_like_data(const char *folder) {
    char *list = path_join(folder, "classes.txt"), *description = path_join(folder, "data.yaml");
    bool has_classes = file_exists(list), found = holds_labelled_images(folder, has_classes);
    DIR *listing = has_classes || file_exists(description) ? opendir(folder) : NULL;
    for (const struct dirent *entry; listing && !found && (entry = readdir(listing));) {
        char *inner = path_join(folder, entry->d_name);
        found = entry->d_name[0] != '.' && holds_labelled_images(inner, true);
        free(inner);
    }
    if (listing)
        closedir(listing);
    free(description);
    free(list);
    return found;
}

bool folder_check_outside_data(const char *folder, Error *error) {
    char *place = path_resolve(folder);
    bool ok = true;
    while (place && ok) {
        ok = !looks_like_data(place) || refuse(folder, place, error);
        char *outer = path_folder(place);
        free(place);
        place = path_is_general(outer) ? NULL : text_copy(outer);
        free(outer);
    }
    free(place);
    return ok;
}
