// Reads a cfg from its file, and applies it to the chain of bases that it names.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/graph/cfg_names.h"
#include "nn/graph/cfg_parts.h"
#include "nn/graph/kinds.h"

#include <string.h>

enum { MOST_BASES = 8 };

// The section of the base that `change` is about, or NULL.
static Section *counterpart(const Cfg *base, int count, const Section *change) {
    const Entry *name = section_entry(change, "name");
    Section *found = NULL;
    for (int i = 0; i < count; i++) {
        Section *section = &base->sections[i];
        const Entry *other = section_entry(section, "name");
        if (strcmp(section->kind, change->kind) != 0 ||
            (name && (!other || strcasecmp(name->value, other->value) != 0)))
            continue;
        if (found)
            return NULL;
        found = section;
    }
    return found;
}

static Section *find_named(const Cfg *cfg, const Entry *wanted, Error *error) {
    const char *names[MOST_SECTIONS];
    int count = 0;
    for (int i = 0; i < cfg->section_count; i++) {
        const Entry *name = section_entry(&cfg->sections[i], "name");
        if (name && strcasecmp(name->value, wanted->value) == 0)
            return &cfg->sections[i];
        if (name && count < MOST_SECTIONS)
            names[count++] = name->value;
    }
    (void)FAIL_AT(wanted, error, "the base has no layer with name=%.60s; the nearest is '%s'", wanted->value,
                  count ? text_nearest(wanted->value, names, count) : "");
    return NULL;
}

// A layer that takes over the readers of one of the base's.
typedef struct {
    const char *old_name, *new_name;
    int number; // the old one's, as from= counts
    bool inserted;
} Takeover;

// `reader` is the number that the section with this from= had before. A list that is too long is kept just long enough
// to be refused later.
static void reroute_from(Entry *from, int reader, Takeover takeover) {
    char *text = text_copy(""), *rest = from->value, *word;
    for (int count = 0; count <= MOST_OPERANDS && (word = strtok_r(rest, CFG_LIST_SEPARATORS, &rest)); count++) {
        const char *gap = *text ? ", " : "";
        char *before = text;
        double number;
        if (!takeover.inserted || !text_to_number(word, &number))
            text = text_format("%s%s%s", before, gap, strcasecmp(word, takeover.old_name) ? word : takeover.new_name);
        else if (number < 0)
            text = text_format("%s%s%g", before, gap, number - (reader + number < takeover.number));
        else
            text = text_format("%s%s%g", before, gap, number + (number >= takeover.number));
        free(before);
    }
    free(from->value);
    from->value = text;
}

static void reroute_readers(Cfg *cfg, const Section *old, const char *new_name, bool inserted) {
    Takeover takeover = {section_entry(old, "name")->value, new_name, 0, inserted};
    int number = 0;
    for (Section *section = cfg->sections + 1; section < cfg->sections + cfg->section_count; section++) {
        Entry *from = section_entry(section, "from");
        if (section == old)
            takeover.number = number;
        else if (section > old && from)
            reroute_from(from, number, takeover);
        number += strcmp(section->kind, "widths") != 0;
    }
}

static Section *insert_layer(Cfg *base, const Section *change, const Entry *after, Error *error) {
    const Entry *name = section_entry(change, "name");
    if (!name) {
        (void)FAIL_AT(after, error, "a layer with after= needs a name= of its own");
        return NULL;
    }
    const Section *old = find_named(base, after, error);
    if (!old)
        return NULL;
    reroute_readers(base, old, name->value, true);
    ptrdiff_t place = old - base->sections + 1;
    Section added = *cfg_add_section(base, change->kind, change->file, change->line);
    memmove(base->sections + place + 1, base->sections + place, (base->section_count - 1 - place) * sizeof added);
    base->sections[place] = added;
    return &base->sections[place];
}

// Only name= and from= stay, since other keys mean other things to another kind.
static Section *replace_layer(Cfg *base, const Section *change, const Entry *replace, Error *error) {
    Section *old = find_named(base, replace, error);
    if (!old)
        return NULL;
    const Entry *name = section_entry(change, "name"), *from = section_entry(old, "from");
    name = name ? name : section_entry(old, "name");
    reroute_readers(base, old, name->value, false);
    Section fresh = {.kind = text_copy(change->kind), .file = text_copy(change->file), .line = change->line};
    section_set(&fresh, name->key, name->value, name->file, name->line);
    if (from)
        section_set(&fresh, from->key, from->value, from->file, from->line);
    section_free(old);
    *old = fresh;
    return old;
}

// The section of the base that takes the keys of `change`. The first `*count` are those that changes can be about.
static Section *target_of(Cfg *base, int *count, const Section *change, Error *error) {
    const Entry *after = section_entry(change, "after"), *replace = section_entry(change, "replace");
    if (after && replace) {
        (void)FAIL_AT(replace, error, "a layer takes either after= or replace=, not both");
        return NULL;
    }
    *count += after != NULL;
    if (after || replace)
        return after ? insert_layer(base, change, after, error) : replace_layer(base, change, replace, error);
    Section *section = counterpart(base, *count, change);
    return section ? section : cfg_add_section(base, change->kind, change->file, change->line);
}

static bool merge(Cfg *base, const Cfg *changes, Error *error) {
    int count = base->section_count;
    for (int i = 0; i < changes->section_count; i++) {
        const Section *change = &changes->sections[i];
        Section *section = target_of(base, &count, change, error);
        if (!section)
            return false;
        for (int j = 0; j < change->entry_count; j++) {
            const Entry *entry = &change->entries[j];
            if ((i > 0 || strcasecmp(entry->key, "base") != 0) && strcasecmp(entry->key, "after") != 0 &&
                strcasecmp(entry->key, "replace") != 0)
                section_set(section, entry->key, entry->value, entry->file, entry->line);
        }
    }
    return true;
}

static char *locate_base(const char *path, const Entry *entry, CfgKind kind, Error *error) {
    char *folder = path_folder(path), *found = cfg_locate(folder, entry->value);
    // A user's yolov5s.cfg may build on the shipped one.
    bool is_itself = found && strcmp(file_identity(found).text, file_identity(path).text) == 0;
    char *shipped = is_itself ? cfg_locate_shipped(entry->value) : NULL;
    if (!found) {
        char *beside = path_join(folder, entry->value), *suggestion = cfg_suggest(entry->value, kind);
        (void)FAIL_AT(entry, error, "its base %s does not exist; base= is relative to this file's folder%s", beside,
                      suggestion);
        free(beside);
        free(suggestion);
    }
    free(folder);
    if (shipped)
        free(found);
    return shipped ? shipped : found;
}

static Cfg *read_with_bases(const char *path, int depth, Error *error) {
    char *text = file_read_text(path, MOST_CFG_BYTES, error);
    Cfg *cfg = text ? cfg_parse(text, path, error) : NULL;
    free(text);
    const Entry *entry = cfg ? section_entry(cfg->sections, "base") : NULL;
    if (!entry)
        return cfg;
    char *base_path = locate_base(path, entry, cfg_find(cfg, "net") ? CFG_NETWORK : CFG_RECIPE, error);
    Cfg *base = NULL;
    if (depth == MOST_BASES)
        (void)FAIL_AT(entry, error, "base= goes more than %d files deep; do they name each other?", MOST_BASES);
    else if (base_path)
        base = read_with_bases(base_path, depth + 1, error);
    if (base && !merge(base, cfg, error)) {
        cfg_free(base);
        base = NULL;
    }
    free(base_path);
    cfg_free(cfg);
    return base;
}

Cfg *cfg_read(const char *path, Error *error) {
    return read_with_bases(path, 0, error);
}
