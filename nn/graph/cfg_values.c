// Typed readers of a cfg section's keys.
#include "nn/graph/cfg.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool read_number(const Entry *entry, bool whole, double least, double most, double *number, Error *error) {
    if (text_to_number(entry->value, number) && *number >= least && *number <= most &&
        (!whole || *number == floor(*number)))
        return true;
    return FAIL_AT(entry, error, "%s= takes a %snumber from %.10g to %.10g, not '%.60s'%s", entry->key,
                   whole ? "whole " : "", least, most, entry->value,
                   !whole && strchr(entry->value, ',') ? "; write decimals with a point" : "");
}

// 0 or 1 for the words that people write for a switch, otherwise -1.
static int switch_position(const char *value) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(value, words[i]) == 0)
            return i % 2;
    return -1;
}

bool cfg_integer(Section *section, const char *key, int least, int most, int *target, Error *error) {
    const Entry *entry = cfg_entry(section, key);
    if (!entry)
        return true;
    double number = least == 0 && most == 1 ? switch_position(entry->value) : -1;
    if (number < 0 && !read_number(entry, true, least, most, &number, error))
        return false;
    *target = (int)number;
    return true;
}

bool cfg_number(Section *section, const char *key, double least, double most, float *target, Error *error) {
    const Entry *entry = cfg_entry(section, key);
    double number;
    if (!entry)
        return true;
    if (!read_number(entry, false, least, most, &number, error))
        return false;
    *target = (float)number;
    return true;
}

bool cfg_choice(Section *section, const char *key, const char *const *words, int count, int *target, Error *error) {
    const Entry *entry = cfg_entry(section, key);
    if (!entry)
        return true;
    char list[256] = "";
    for (int i = 0; i < count; i++) {
        if (strcasecmp(entry->value, words[i]) == 0) {
            *target = i;
            return true;
        }
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? ", " : "", words[i]);
    }
    return FAIL_AT(entry, error, "%s= takes one of %s, not '%.60s'", entry->key, list, entry->value);
}

bool cfg_numbers(Section *section, const char *key, float *target, int most, int *count, Error *error) {
    const Entry *entry = cfg_entry(section, key);
    if (!entry)
        return true;
    char *copy = text_copy(entry->value), *rest = copy;
    bool ok = true;
    *count = 0;
    for (char *word; ok && (word = strtok_r(rest, CFG_LIST_SEPARATORS, &rest));) {
        double number;
        if (!text_to_number(word, &number))
            ok = FAIL_AT(entry, error, "%s= takes numbers, not '%.60s'", entry->key, word);
        else if (*count == most)
            ok = FAIL_AT(entry, error, "%s= takes at most %d numbers", entry->key, most);
        else
            target[(*count)++] = (float)number;
    }
    free(copy);
    return ok;
}

bool cfg_check_read(const Section *section, Error *error) {
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        if (entry->read)
            continue;
        const char *nearest = text_nearest(entry->key, (const char *const *)section->asked, section->asked_count);
        return FAIL_AT(entry, error, "[%s] has no key '%.60s'; the nearest is '%s'", section->kind, entry->key,
                       nearest ? nearest : "");
    }
    return true;
}
