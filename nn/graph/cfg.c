#include "nn/graph/cfg.h"

#include "base/memory.h"
#include "base/text.h"
#include "nn/graph/cfg_parts.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ENTRIES = 4096, MOST_KEYS = 16384 };

Entry *section_entry(const Section *section, const char *key) {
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

void section_set(Section *section, const char *key, const char *value, const char *file, int line) {
    Entry entry = {text_copy(key), text_copy(value), text_copy(file), line, false}, *old = section_entry(section, key);
    if (old) {
        free_entry(old);
        *old = entry;
    } else {
        APPEND(section->entries, section->entry_count, entry);
    }
}

Section *cfg_add_section(Cfg *cfg, const char *kind, const char *file, int line) {
    Section section = {.kind = text_copy(kind), .file = text_copy(file), .line = line};
    for (char *letter = section.kind; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    APPEND(cfg->sections, cfg->section_count, section);
    return &cfg->sections[cfg->section_count - 1];
}

void section_free(Section *section) {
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
        section_free(&cfg->sections[i]);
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
        cfg_add_section(cfg, text_trim(text + 1), file, line);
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
    const Entry *earlier = section_entry(section, key);
    if (earlier && !*repeated->message)
        error_set(repeated, "%s:%d: %s= is already set on line %d; remove one of the two", file, line, key,
                  earlier->line);
    if (earlier)
        return true;
    if (section->entry_count == MOST_ENTRIES || count_keys(cfg) == MOST_KEYS)
        return FAIL(error, "a section may have at most %d keys, and a cfg %d", MOST_ENTRIES, MOST_KEYS);
    section_set(section, key, value, file, line);
    return true;
}

Cfg *cfg_parse(const char *text, const char *file, Error *error) {
    if (strlen(text) > MOST_CFG_BYTES)
        return FAIL_NULL(error, "%s: a cfg may have at most %d bytes", file, MOST_CFG_BYTES);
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
    section_set(section, key, value, section->file, section->line);
}

void cfg_remove(Cfg *cfg, const char *kind) {
    Section *section = cfg_find(cfg, kind);
    if (!section)
        return;
    section_free(section);
    memmove(section, section + 1, (cfg->sections + --cfg->section_count - section) * sizeof *section);
}

void cfg_set(Cfg *cfg, const char *kind, const char *key, const char *value) {
    Section *section = cfg_find(cfg, kind);
    if (!section)
        section = cfg_add_section(cfg, kind, cfg->section_count ? cfg->sections[0].file : "cfg", 0);
    cfg_put(section, key, value);
}

void cfg_unset(Cfg *cfg, const char *kind, const char *key) {
    Section *section = cfg_find(cfg, kind);
    if (section)
        cfg_drop(section, key);
}

void cfg_drop(Section *section, const char *key) {
    Entry *entry = section_entry(section, key);
    if (!entry)
        return;
    free_entry(entry);
    memmove(entry, entry + 1, (section->entries + --section->entry_count - entry) * sizeof *entry);
}

const Entry *cfg_entry(Section *section, const char *key) {
    APPEND(section->asked, section->asked_count, text_copy(key));
    Entry *entry = section_entry(section, key);
    if (entry)
        entry->read = true;
    return entry;
}
