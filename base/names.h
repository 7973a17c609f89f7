// Lists of names, and ways to compare names that people have typed.
#pragma once
#include "base/memory.h"

// Owns its items. A zeroed list is empty.
typedef struct {
    char **items;
    int count;
} Names;

// Inline, since libespalier uses them and does not link glib, as names.c does.
static inline void names_take(Names *names, char *name) {
    APPEND(names->items, names->count, name);
}

static inline void names_free(Names *names) {
    for (int i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (Names){0};
}

// Turns no-break spaces, which come with text that is copied from a web page, into plain ones, in place. Accepts NULL.
char *text_plain_spaces(char *text);

// The caller frees the results of these two.
char *text_lower(const char *text); // ASCII only

// A key under which text that reads alike is equal: in any letter case, full width or not, and with accents stored as
// macOS or as Windows stores them.
char *text_fold(const char *text);
