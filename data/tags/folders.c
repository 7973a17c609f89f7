// Tags from the names of the folders that an image lies in.
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/paths.h"
#include "data/tags/sources.h"

#include <glib.h>
#include <string.h>

#define SEPARATORS "-_=. "

// A pattern is one or more whole words of a folder's name. The first that fits counts.
static const struct {
    const char *tag, *value, *pattern;
    int rank;
} known[] = {
    {"season", "spring", "spring|春季?", 0},
    {"season", "summer", "summer|夏季?", 1},
    {"season", "autumn", "autumn|fall|秋季?", 2},
    {"season", "winter", "winter|冬季?", 3},
    {"light", "front", "front(light|lighting|lit)?|顺光", 0},
    {"light", "side", "side(light|lighting|lit)?|侧光", 1},
    {"light", "back", "back(light|lighting|lit)?|逆光", 2},
    {"occluded", "no", "(un|non?|not|without)[-_ ]?occlu(ded|sion)|occlu(ded|sion)[-_= ](no|false|0)", 1},
    {"occluded", "yes", "occlu(ded|sion)([-_= ](yes|true|1))?$", 0},
};

int tag_value_rank(const char *value) {
    for (int i = 0; i < COUNT_OF(known); i++)
        if (strcasecmp(value, known[i].value) == 0)
            return known[i].rank;
    return COUNT_OF(known);
}

static const char *known_value(const char *folder, const char *tag) {
    static GRegex *patterns[COUNT_OF(known)]; // compiled once, and kept
    for (int i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(tag, known[i].tag) != 0)
            continue;
        if (g_once_init_enter(&patterns[i])) {
            char *pattern = text_format("(?<![a-z])(%s)(?![a-z])", known[i].pattern);
            g_once_init_leave(&patterns[i], g_regex_new(pattern, G_REGEX_RAW, 0, NULL));
            free(pattern);
        }
        if (g_regex_match(patterns[i], folder, 0, NULL))
            return known[i].value;
    }
    return NULL;
}

// weather=rain, weather_rain, rain_weather or row3.
static char *stated_value(const char *folder, const char *tag) {
    size_t length = strlen(tag), whole = strlen(folder);
    if (whole <= length)
        return NULL;
    if (text_starts_with(folder, tag) && strchr(SEPARATORS "0123456789", folder[length]))
        return text_copy(folder + length + strspn(folder + length, SEPARATORS));
    if (text_ends_with(folder, tag) && strchr(SEPARATORS, folder[whole - length - 1]))
        return text_format("%.*s", (int)(whole - length - 1), folder);
    return NULL;
}

static char *value_among(char *const *folders, const char *tag) {
    for (int i = 0; folders[i]; i++) {
        const char *value = known_value(folders[i], tag);
        if (value)
            return text_copy(value);
    }
    for (int i = 0; folders[i]; i++) {
        char *value =
            strcmp(folders[i], tag) == 0 && folders[i + 1] ? text_copy(folders[i + 1]) : stated_value(folders[i], tag);
        if (value)
            return value;
    }
    return NULL;
}

char *tag_from_folders(const char *sample_name, const char *tag) {
    char *path = path_own_folders(sample_name);
    if (strcmp(tag, "folder") == 0)
        return path;
    bool level = text_starts_with(tag, "folder") && tag[6] >= '1' && tag[6] <= '9' && !tag[7];
    char *lower = text_lower(path), **folders = g_strsplit(level ? path : lower, "/", -1), *value = NULL;
    if (!level)
        value = value_among(folders, tag);
    else if (tag[6] - '1' < (int)g_strv_length(folders))
        value = text_copy(folders[tag[6] - '1']);
    g_strfreev(folders);
    free(lower);
    free(path);
    return value;
}
