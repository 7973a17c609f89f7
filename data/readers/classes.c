// Class lists, and the classes of the marks.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"

#include <glib.h>
#include <string.h>

bool is_class_list(const char *path) {
    return strcasecmp(path_name(path), "classes.txt") == 0 || text_ends_with(path, ".names") ||
           strcasecmp(path_name(path), "_darknet.labels") == 0;
}

bool class_list_read(const char *path, Names *names, Error *error) {
    char *text = file_read_text(path, LABEL_FILE_LIMIT, error), *rest = text, *line;
    bool ok = text != NULL;
    for (int number = 1; ok && (line = text_next_line(&rest)); number++) {
        line = text_trim(text_plain_spaces(line));
        if (text_starts_with(line, "# "))
            continue;
        if (!g_utf8_validate(line, -1, NULL))
            ok = FAIL(error, "%s:%d: the name is not UTF-8; save the file as UTF-8", path, number);
        else if (*line && names->count == MOST_CLASSES)
            ok = FAIL(error, "%s: is over the limit of %d classes", path, MOST_CLASSES);
        else if (*line)
            names_take(names, text_copy(line));
    }
    free(text);
    if (ok && !names->count)
        ok = FAIL(error, "%s: the file is empty; write the class names in it, one a line", path);
    if (!ok)
        names_free(names);
    return ok;
}

static bool read_alike(const char *first, const char *second) {
    char *a = text_fold(first), *b = text_fold(second);
    bool alike = strcmp(a, b) == 0;
    free(a);
    free(b);
    return alike;
}

void classes_offer(Reading *reading, const char *source, Names *names) {
    Names *known = &reading->classes;
    int shared = LESSER(known->count, names->count), same = 0;
    while (same < shared && read_alike(known->items[same], names->items[same]))
        same++;
    if (same < shared) {
        problem_add(reading->problems, FAULT_CLASS_LIST, source, 0,
                    "class %d is '%s', but '%s' in %s; keep only the list that the labels were made with", same,
                    names->items[same], known->items[same], reading->class_source);
    } else if (names->count > known->count) { // LabelImg's list grows as classes are added
        Names shorter = *known;
        *known = *names;
        *names = shorter;
        free(reading->class_source);
        reading->class_source = text_copy(source);
    }
    names_free(names);
}

// Finds a name as it is spelt, or else in any letter case and however its accents are stored.
typedef struct {
    Table exact, lower;
} Index;

static void index_add(Index *index, const char *name, int position) {
    char *lower = text_fold(name);
    table_add(&index->exact, name, position);
    table_add(&index->lower, lower, position);
    free(lower);
}

static int index_find(const Index *index, const char *name) {
    int position = table_find(&index->exact, name);
    if (position >= 0)
        return position;
    char *lower = text_fold(name);
    position = table_find(&index->lower, lower);
    free(lower);
    return position;
}

static void index_free(Index *index) {
    table_free(&index->exact);
    table_free(&index->lower);
}

int *dataset_match_classes(const Dataset *dataset, char *const *names, int count) {
    Index index = {0};
    for (int i = 0; i < count; i++)
        index_add(&index, names[i], i);
    int *matches = NEW(int, dataset->class_count);
    Table own = {0};
    for (int i = 0; i < dataset->class_count; i++)
        table_add(&own, dataset->class_names[i], i);
    for (int i = 0; i < dataset->class_count; i++) {
        int match = index_find(&index, dataset->class_names[i]);
        int namesake =
            match < 0 ? -1 : table_find(&own, names[match]); // data that has both spellings means two classes
        matches[i] = namesake < 0 || namesake == i ? match : -1;
    }
    table_free(&own);
    index_free(&index);
    return matches;
}

static int compare_names(const void *first, const void *second) {
    return strcasecmp(*(char *const *)first, *(char *const *)second);
}

static void add_unseen(Names *names, Index *seen, const char *name) {
    if (names->count > MOST_CLASSES || index_find(seen, name) >= 0)
        return;
    index_add(seen, name, names->count);
    names_take(names, text_copy(name));
}

// Without a list, the classes are the favoured names and then the labels' in alphabetical order, or else their numbers.
static void invent_list(Reading *reading) {
    Names *names = &reading->classes;
    Index seen = {0};
    const Entry *numbered = NULL;
    for (int i = 0; i < reading->favoured.count; i++)
        add_unseen(names, &seen, reading->favoured.items[i]);
    int highest = -1, favoured = names->count;
    for (const Entry *entry = reading->entries; entry && entry < reading->entries + reading->entry_count; entry++)
        for (int i = 0; i < entry->mark_count; i++) {
            const Mark *mark = &entry->marks[i];
            if (!mark->name && mark->label.class_index > highest) {
                highest = mark->label.class_index;
                numbered = entry;
            } else if (mark->name) {
                add_unseen(names, &seen, mark->name);
            }
        }
    index_free(&seen);
    if (names->count)
        qsort(names->items + favoured, names->count - favoured, sizeof(char *), compare_names);
    if (numbered && names->count)
        problem_add(reading->problems, FAULT_CLASS_LIST, numbered->label_file, 0,
                    "numbers its classes while other labels name them; list the names in order in classes.txt");
    else if (numbered)
        problem_add(reading->problems, WARNING_CLASSES_UNNAMED, numbered->label_file, 0,
                    "uses class %d, and there is no class list", highest);
    while (names->count <= highest)
        names_take(names, text_format("%d", names->count));
}

static int class_of_name(const Reading *reading, const Index *index, const Dataset *dataset, const Entry *entry,
                         const Mark *mark) {
    int found = index_find(index, mark->name);
    if (found < 0)
        problem_add(reading->problems, FAULT_CLASS_UNKNOWN, entry->label_file, mark->line,
                    "'%s' is not in %s, where the nearest is '%s'", mark->name, reading->class_source,
                    text_nearest(mark->name, (const char *const *)dataset->class_names, dataset->class_count));
    else if (strcmp(mark->name, dataset->class_names[found]) != 0)
        problem_add(reading->problems, WARNING_CLASS_SPELLING, entry->label_file, mark->line, "'%s' is read as '%s'",
                    mark->name, dataset->class_names[found]);
    return found;
}

static int class_of_number(const Reading *reading, const Index *index, const Entry *entry, const Mark *mark) {
    int number = mark->label.class_index;
    if (number < reading->classes.count)
        return index_find(index, reading->classes.items[number]);
    problem_add(reading->problems, FAULT_CLASS_UNKNOWN, entry->label_file, mark->line,
                "class %d is not in %s, whose classes are 0 to %d", number, reading->class_source,
                reading->classes.count - 1);
    return -1;
}

void classes_settle(Reading *reading, Dataset *dataset) {
    if (!reading->class_source)
        invent_list(reading);
    if (reading->classes.count > MOST_CLASSES) {
        problem_add(reading->problems, FAULT_CLASS_LIST, dataset->root, 0, "is over the limit of %d classes",
                    MOST_CLASSES);
        return;
    }
    Index index = {0};
    for (int i = 0; i < reading->classes.count; i++) {
        const char *name = reading->classes.items[i];
        if (table_find(&index.exact, name) < 0) {
            index_add(&index, name, dataset->class_count);
            APPEND(dataset->class_names, dataset->class_count, text_copy(name));
        } else if (reading->class_source) {
            problem_add(reading->problems, WARNING_CLASS_REPEATED, reading->class_source, 0, "'%s' is class %d again",
                        name, i);
        }
    }
    for (const Entry *entry = reading->entries; entry && entry < reading->entries + reading->entry_count; entry++)
        for (int i = 0; i < entry->mark_count; i++) {
            Mark *mark = &entry->marks[i];
            mark->label.class_index = mark->name ? class_of_name(reading, &index, dataset, entry, mark)
                                                 : class_of_number(reading, &index, entry, mark);
        }
    index_free(&index);
}
