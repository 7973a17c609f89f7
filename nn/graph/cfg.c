#include "nn/graph/cfg.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/graph/cfg_names.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MOST_BYTES = 1 << 20, MOST_SECTIONS = 1024, MOST_ENTRIES = 4096, MOST_KEYS = 16384, MOST_BASES = 8 };

static Entry *find_entry(const Section *section, const char *key) {
    for (int i = 0; i < section->entry_count; i++)
        if (strcasecmp(section->entries[i].key, key) == 0)
            return &section->entries[i];
    return NULL;
}

static void free_entry(Entry *entry) {
    free(entry->key);
    free(entry->value);
    free(entry->file);
}

static void set_entry(Section *section, const char *key, const char *value, const char *file, int line) {
    Entry entry = {text_copy(key), text_copy(value), text_copy(file), line, false}, *old = find_entry(section, key);
    if (old) {
        free_entry(old);
        *old = entry;
    } else {
        APPEND(section->entries, section->entry_count, entry);
    }
}

static Section *add_section(Cfg *cfg, const char *kind, const char *file, int line) {
    Section section = {.kind = text_copy(kind), .file = text_copy(file), .line = line};
    for (char *letter = section.kind; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    APPEND(cfg->sections, cfg->section_count, section);
    return &cfg->sections[cfg->section_count - 1];
}

static void free_section(Section *section) {
    for (int i = 0; i < section->entry_count; i++)
        free_entry(&section->entries[i]);
    for (int i = 0; i < section->asked_count; i++)
        free(section->asked[i]);
    free(section->entries);
    free(section->asked);
    free(section->kind);
    free(section->file);
}

void cfg_free(Cfg *cfg) {
    if (!cfg)
        return;
    for (int i = 0; i < cfg->section_count; i++)
        free_section(&cfg->sections[i]);
    free(cfg->sections);
    free(cfg);
}

static char *unquoted(char *value) {
    size_t length = strlen(value);
    if (length < 2 || (value[0] != '"' && value[0] != '\'') || value[length - 1] != value[0])
        return value;
    value[length - 1] = 0;
    return value + 1;
}

static int count_keys(const Cfg *cfg) {
    int count = 0;
    for (int i = 0; i < cfg->section_count; i++)
        count += cfg->sections[i].entry_count;
    return count;
}

// `repeated` gets the first complaint of a key that a section has twice.
static bool parse_line(Cfg *cfg, char *text, const char *file, int line, Error *repeated, Error *error) {
    // Text pasted from a web page holds no-break spaces.
    for (char *space; (space = strstr(text, "\xC2\xA0"));)
        space[0] = space[1] = ' ';
    text[strcspn(text, "#;")] = 0;
    text = text_trim(text);
    if (!*text)
        return true;
    if (*text == '[') {
        if (!text_ends_with(text, "]"))
            return FAIL(error, "'%.60s' is not a section header, such as [conv]", text);
        if (cfg->section_count == MOST_SECTIONS)
            return FAIL(error, "a cfg may have at most %d sections", MOST_SECTIONS);
        text[strlen(text) - 1] = 0;
        add_section(cfg, text_trim(text + 1), file, line);
        return true;
    }
    char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return FAIL(error, "'%.60s' is neither [section] nor key=value", text);
    *equals = 0;
    char *key = text_trim(text), *value = unquoted(text_trim(equals + 1));
    if (!cfg->section_count)
        return FAIL(error, "%.60s= comes before any [section]", key);
    Section *section = &cfg->sections[cfg->section_count - 1];
    const Entry *earlier = find_entry(section, key);
    if (earlier && !*repeated->message)
        error_set(repeated, "%s:%d: %s= is already set on line %d; remove one of the two", file, line, key,
                  earlier->line);
    if (earlier)
        return true;
    if (section->entry_count == MOST_ENTRIES || count_keys(cfg) == MOST_KEYS)
        return FAIL(error, "a section may have at most %d keys, and a cfg %d", MOST_ENTRIES, MOST_KEYS);
    set_entry(section, key, value, file, line);
    return true;
}

Cfg *cfg_parse(const char *text, const char *file, Error *error) {
    if (strlen(text) > MOST_BYTES)
        return FAIL_NULL(error, "%s: a cfg may have at most %d bytes", file, MOST_BYTES);
    Cfg *cfg = NEW(Cfg, 1);
    char *copy = text_copy(text), *rest = copy, *line;
    bool ok = true;
    Error repeated = {""};
    for (int number = 1; ok && (line = text_next_line(&rest)); number++)
        if (!(ok = parse_line(cfg, line, file, number, &repeated, error)))
            error_prefix(error, "%s:%d", file, number);
    free(copy);
    // Darknet takes the first, and its users leave both batch=1 and batch=64 in.
    if (ok && *repeated.message && !cfg_is_darknet(cfg))
        ok = FAIL(error, "%s", repeated.message);
    if (ok && (cfg->section_count || FAIL(error, "%s: has no [sections]", file)))
        return cfg;
    cfg_free(cfg);
    return NULL;
}

// The section of the base that `change` is about, or NULL.
static Section *counterpart(const Cfg *base, int count, const Section *change) {
    const Entry *name = find_entry(change, "name");
    Section *found = NULL;
    for (int i = 0; i < count; i++) {
        Section *section = &base->sections[i];
        const Entry *other = find_entry(section, "name");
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
        const Entry *name = find_entry(&cfg->sections[i], "name");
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

// `reader` is the number that the section with this from= had before.
static void reroute_from(Entry *from, int reader, Takeover takeover) {
    char *text = text_copy(""), *rest = from->value;
    for (char *word; (word = strtok_r(rest, CFG_LIST_SEPARATORS, &rest));) {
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
    Takeover takeover = {find_entry(old, "name")->value, new_name, 0, inserted};
    int number = 0;
    for (Section *section = cfg->sections + 1; section < cfg->sections + cfg->section_count; section++) {
        Entry *from = find_entry(section, "from");
        if (section == old)
            takeover.number = number;
        else if (section > old && from)
            reroute_from(from, number, takeover);
        number += strcmp(section->kind, "widths") != 0;
    }
}

static Section *insert_layer(Cfg *base, const Section *change, const Entry *after, Error *error) {
    const Entry *name = find_entry(change, "name");
    if (!name) {
        (void)FAIL_AT(after, error, "a layer with after= needs a name= of its own");
        return NULL;
    }
    const Section *old = find_named(base, after, error);
    if (!old)
        return NULL;
    reroute_readers(base, old, name->value, true);
    ptrdiff_t place = old - base->sections + 1;
    Section added = *add_section(base, change->kind, change->file, change->line);
    memmove(base->sections + place + 1, base->sections + place, (base->section_count - 1 - place) * sizeof added);
    base->sections[place] = added;
    return &base->sections[place];
}

// Only name= and from= stay, since other keys mean other things to another kind.
static Section *replace_layer(Cfg *base, const Section *change, const Entry *replace, Error *error) {
    Section *old = find_named(base, replace, error);
    if (!old)
        return NULL;
    const Entry *name = find_entry(change, "name"), *from = find_entry(old, "from");
    name = name ? name : find_entry(old, "name");
    reroute_readers(base, old, name->value, false);
    Section fresh = {.kind = text_copy(change->kind), .file = text_copy(change->file), .line = change->line};
    set_entry(&fresh, name->key, name->value, name->file, name->line);
    if (from)
        set_entry(&fresh, from->key, from->value, from->file, from->line);
    free_section(old);
    *old = fresh;
    return old;
}

// The section of the base that takes the keys of `change`. The first `*count` are those that changes can be about.
static Section *target_of(Cfg *base, int *count, const Section *change, Error *error) {
    const Entry *after = find_entry(change, "after"), *replace = find_entry(change, "replace");
    if (after && replace) {
        (void)FAIL_AT(replace, error, "a layer takes either after= or replace=, not both");
        return NULL;
    }
    *count += after != NULL;
    if (after || replace)
        return after ? insert_layer(base, change, after, error) : replace_layer(base, change, replace, error);
    Section *section = counterpart(base, *count, change);
    return section ? section : add_section(base, change->kind, change->file, change->line);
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
                set_entry(section, entry->key, entry->value, entry->file, entry->line);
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
    char *text = file_read_text(path, MOST_BYTES, error);
    Cfg *cfg = text ? cfg_parse(text, path, error) : NULL;
    free(text);
    const Entry *entry = cfg ? find_entry(cfg->sections, "base") : NULL;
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

char *cfg_print(const Cfg *cfg) {
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        out_of_memory();
    for (int i = 0; i < cfg->section_count; i++) {
        const Section *section = &cfg->sections[i];
        fprintf(stream, "%s[%s]\n", i ? "\n" : "", section->kind);
        for (int j = 0; j < section->entry_count; j++)
            fprintf(stream, "%s=%s\n", section->entries[j].key, section->entries[j].value);
    }
    if (fclose(stream) != 0 || !text)
        out_of_memory();
    return text;
}

Section *cfg_find(const Cfg *cfg, const char *kind) {
    for (int i = 0; i < cfg->section_count; i++)
        if (strcmp(cfg->sections[i].kind, kind) == 0)
            return &cfg->sections[i];
    return NULL;
}

bool cfg_is_darknet(const Cfg *cfg) {
    return cfg_find(cfg, "convolutional") && !cfg_find(cfg, "conv");
}

void cfg_put(Section *section, const char *key, const char *value) {
    set_entry(section, key, value, section->file, section->line);
}

void cfg_remove(Cfg *cfg, const char *kind) {
    Section *section = cfg_find(cfg, kind);
    if (!section)
        return;
    free_section(section);
    memmove(section, section + 1, (cfg->sections + --cfg->section_count - section) * sizeof *section);
}

void cfg_set(Cfg *cfg, const char *kind, const char *key, const char *value) {
    Section *section = cfg_find(cfg, kind);
    if (!section)
        section = add_section(cfg, kind, cfg->section_count ? cfg->sections[0].file : "cfg", 0);
    cfg_put(section, key, value);
}

void cfg_unset(Cfg *cfg, const char *kind, const char *key) {
    Section *section = cfg_find(cfg, kind);
    if (section)
        cfg_drop(section, key);
}

void cfg_drop(Section *section, const char *key) {
    Entry *entry = find_entry(section, key);
    if (!entry)
        return;
    free_entry(entry);
    memmove(entry, entry + 1, (section->entries + --section->entry_count - entry) * sizeof *entry);
}

const Entry *cfg_entry(Section *section, const char *key) {
    APPEND(section->asked, section->asked_count, text_copy(key));
    Entry *entry = find_entry(section, key);
    if (entry)
        entry->read = true;
    return entry;
}
