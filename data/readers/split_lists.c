// The lists that split a folder's images: the VOC devkit's ImageSets, or train.txt and val.txt at its top.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"

#include <string.h>

// In this order, trainval gives training only what the others left.
static const struct {
    const char *name;
    Split split;
} lists[] = {
    {"train.txt", SPLIT_TRAIN},           {"val.txt", SPLIT_VALIDATION}, {"valid.txt", SPLIT_VALIDATION},
    {"validation.txt", SPLIT_VALIDATION}, {"test.txt", SPLIT_TEST},      {"trainval.txt", SPLIT_TRAIN},
};

typedef struct {
    Table keys, folded, stems; // to entries
    Table shared;              // stems that several images have
} Finder;

static Finder finder_create(const Reading *reading, const char *folder) {
    Finder finder = {0};
    for (int i = 0; i < reading->entry_count; i++) {
        char *key = path_key(path_below(folder, reading->entries[i].image));
        char *folded = text_fold(key);
        table_add(&finder.keys, key, i);
        table_add(&finder.folded, folded, i);
        free(folded);
        if (table_add(&finder.stems, path_name(key), i) != i)
            table_add(&finder.shared, path_name(key), i);
        free(key);
    }
    return finder;
}

// A line is a stem or a path, from `base` or from wherever the set once was.
static int find_entry(const Finder *finder, const char *base, const char *line) {
    for (const char *rest = line; rest; rest = strchr(rest, '/') ? strchr(rest, '/') + 1 : NULL) {
        char *path = text_format("%s%s%s", base, rest, image_is_named(line) ? "" : "."), *key = path_key(path);
        int index = table_find(&finder->keys, key);
        if (index < 0) {
            char *folded = text_fold(key);
            index = table_find(&finder->folded, folded);
            free(folded);
        }
        if (index < 0 && !strchr(line, '/') && table_find(&finder->shared, path_name(key)) < 0)
            index = table_find(&finder->stems, path_name(key));
        free(path);
        free(key);
        if (index >= 0)
            return index;
    }
    return -1;
}

// The folder that a list's lines start from, ending in a slash or empty; NULL if no list belongs at this path.
static char *list_base(const char *path) {
    const char *sets = strcasestr(path, "ImageSets/");
    if (!sets)
        return strchr(path, '/') ? NULL : text_copy("");
    const char *rest = sets + strlen("ImageSets/");
    return !strchr(rest, '/') || strncasecmp(rest, "Main/", 5) == 0 ? text_format("%.*s", (int)(sets - path), path)
                                                                    : NULL;
}

static void read_list(Reading *reading, const Finder *finder, const char *path, const char *base, Split split) {
    Error error;
    char *text = file_read_text(path, LIST_LIMIT, &error), *rest = text, *line;
    if (!text)
        problem_add_error(reading->problems, FAULT_LAYOUT, &error);
    if (text && !text[strspn(text, " \t\r\n")])
        reading_report_empty(reading, path, split);
    int overlap = 0;
    for (int number = 1; text && (line = text_next_line(&rest)); number++) {
        line = path_tidy(line);
        int index = *line ? find_entry(finder, base, line) : -1;
        bool missing = index < 0 && *line && *line != '#' && !path_is_no_image(line);
        reading->missing[split] += missing;
        if (index >= 0)
            entry_set_split(&reading->entries[index], split, &overlap);
        else if (missing)
            problem_add(reading->problems, FAULT_IMAGE_MISSING, path, number, "'%s' names %s", line,
                        table_find(&finder->shared, line) < 0 ? "no image" : "images in several folders");
    }
    if (!text_ends_with(path, "trainval.txt"))
        reading_report_overlap(reading, path, overlap);
    free(text);
}

static bool is_label(const Reading *reading, const Finder *finder, const char *path) {
    char *stem = path_stem(path);
    int index = table_find(&finder->keys, stem);
    free(stem);
    return index >= 0 && reading->entries[index].label_file && strcmp(reading->entries[index].label_file, path) == 0;
}

void read_split_lists(Reading *reading, const char *folder, const Names *files) {
    Finder finder = finder_create(reading, folder);
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < files->count; i++) {
            const char *path = files->items[i];
            if (strcasecmp(path_name(path), lists[list].name) != 0 || is_label(reading, &finder, path))
                continue;
            char *base = list_base(path_below(folder, path));
            if (base)
                read_list(reading, &finder, path, base, lists[list].split);
            free(base);
        }
    table_free(&finder.keys);
    table_free(&finder.folded);
    table_free(&finder.stems);
    table_free(&finder.shared);
}
