#include "data/tags.h"

#include "base/memory.h"
#include "base/names.h"
#include "base/text.h"
#include "data/table.h"
#include "data/tags/sources.h"

#include <glib.h>
#include <string.h>

static const char *const USUAL[] = {"season", "light", "folder"};

static int compare_values(const void *first, const void *second) {
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    int order = tag_value_rank(a) - tag_value_rank(b);
    return order ? order : strverscmp(a, b);
}

static int add_any_case(Table *table, const char *text, int index) {
    char *key = text_fold(text);
    if (text_ends_with(key, ".")) // as phones add it
        *strrchr(key, '.') = 0;
    index = table_add(table, key, index);
    free(key);
    return index;
}

Tag tag_of_texts(const char *name, const char *const *texts, int sample_count) {
    Tag tag = {.name = text_copy(name), .of_sample = NEW(int, sample_count)};
    Table seen = {0}, places = {0};
    for (int i = 0; i < sample_count; i++)
        if (texts[i] && *texts[i] && add_any_case(&seen, texts[i], i) == i)
            APPEND(tag.values, tag.value_count, text_copy(texts[i]));
    if (tag.value_count)
        qsort(tag.values, tag.value_count, sizeof(char *), compare_values);
    for (int i = 0; i < tag.value_count; i++)
        add_any_case(&places, tag.values[i], i);
    for (int i = 0; i < sample_count; i++)
        tag.of_sample[i] = texts[i] && *texts[i] ? add_any_case(&places, texts[i], 0) : UNTAGGED;
    table_free(&seen);
    table_free(&places);
    return tag;
}

static void tag_free(Tag *tag) {
    names_free(&(Names){tag->values, tag->value_count});
    free(tag->name);
    free(tag->of_sample);
    free(tag->fault);
}

void tags_free(Tags *tags) {
    for (int i = 0; i < tags->count; i++)
        tag_free(&tags->items[i]);
    free(tags->items);
    *tags = (Tags){0};
}

const char *tag_value_name(const Tag *tag, int value) {
    return value == UNTAGGED ? "(untagged)" : tag->values[value];
}

static const Tag *find_tag(const Tags *tags, const char *name) {
    for (int i = 0; i < tags->count; i++)
        if (strcasecmp(tags->items[i].name, name) == 0)
            return &tags->items[i];
    return NULL;
}

static bool any_is_occluded(const Dataset *dataset) {
    for (int i = 0; i < dataset->sample_count; i++)
        for (int j = 0; j < dataset->samples[i].label_count; j++)
            if (dataset->samples[i].labels[j].occluded)
                return true;
    return false;
}

// From the column of that name, else from folders, else from the objects. It has no values if none of them knows it.
static Tag resolve(const Dataset *dataset, const Tags *columns, const char *name) {
    const Tag *column = find_tag(columns, name);
    char *lower = text_lower(name), **texts = NEW(char *, dataset->sample_count);
    for (int i = 0; i < dataset->sample_count; i++)
        if (!column)
            texts[i] = tag_from_folders(dataset->samples[i].name, lower);
        else if (column->of_sample[i] != UNTAGGED)
            texts[i] = text_copy(column->values[column->of_sample[i]]);
    Tag tag = tag_of_texts(name, (const char *const *)texts, dataset->sample_count);
    tag.fault = column && column->fault ? text_copy(column->fault) : NULL;
    if (!tag.value_count && strcmp(lower, "occluded") == 0 && any_is_occluded(dataset)) {
        free(tag.of_sample);
        tag.of_sample = NULL;
        APPEND(tag.values, tag.value_count, text_copy("yes"));
        APPEND(tag.values, tag.value_count, text_copy("no"));
    }
    names_free(&(Names){texts, dataset->sample_count});
    free(lower);
    return tag;
}

static bool refuse_unknown(const Dataset *dataset, const Tags *columns, const char *name, Error *error) {
    GString *known = g_string_new(NULL);
    for (int i = 0; i < COUNT_OF(USUAL); i++) {
        Tag tag = resolve(dataset, columns, USUAL[i]);
        if (tag.value_count && !find_tag(columns, USUAL[i]))
            g_string_append_printf(known, "%s%s", known->len ? ", " : "", USUAL[i]);
        tag_free(&tag);
    }
    for (int i = 0; i < columns->count; i++)
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", columns->items[i].name);
    error_set(error,
              "%s: no image has the tag '%s'; give --tags a CSV file with the columns file and %s, or name folders "
              "%s=VALUE%s%s",
              dataset->root, name, name, name, known->len ? ". Its tags are: " : "", known->str);
    g_string_free(known, true);
    return false;
}

static bool add_named(const Dataset *dataset, const Tags *columns, const char *name, Tags *tags, Error *error) {
    if (find_tag(tags, name))
        return true;
    Tag tag = resolve(dataset, columns, name);
    APPEND(tags->items, tags->count, tag);
    if (tag.fault)
        return FAIL(error, "%s", tag.fault);
    return tag.value_count || refuse_unknown(dataset, columns, name, error);
}

bool tags_read(const Dataset *dataset, const char *sheet, const char *const *names, int count, Tags *tags,
               Error *error) {
    Tags columns = {0};
    bool ok = !count || tags_read_sheets(dataset, sheet, &columns, error);
    for (int i = 0; ok && i < count; i++) {
        char *list = text_copy(names[i]);
        for (char *rest = list, *name; ok && (name = strsep(&rest, ","));)
            ok = !*text_trim(name) || add_named(dataset, &columns, text_trim(name), tags, error);
        free(list);
    }
    tags_free(&columns);
    return ok;
}

bool tags_read_usual(const Dataset *dataset, const char *sheet, Tags *tags, Error *error) {
    Tags columns = {0};
    bool ok = tags_read_sheets(dataset, sheet, &columns, error);
    for (int i = 0; ok && i < COUNT_OF(USUAL); i++) {
        Tag tag = resolve(dataset, &columns, USUAL[i]);
        ok = !tag.fault || FAIL(error, "%s", tag.fault);
        if (tag.value_count > 1)
            APPEND(tags->items, tags->count, tag);
        else
            tag_free(&tag);
    }
    tags_free(&columns);
    return ok;
}
