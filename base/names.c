#include "base/names.h"

#include "base/text.h"

#include <ctype.h>
#include <glib.h>

char *text_plain_spaces(char *text) {
    char *end = text;
    for (const char *at = text; at && *at; at++)
        if (at[0] == '\xC2' && at[1] == '\xA0') {
            *end++ = ' ';
            at++;
        } else {
            *end++ = *at;
        }
    if (end)
        *end = 0;
    return text;
}

char *text_lower(const char *text) {
    char *lower = text_copy(text);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return lower;
}

char *text_fold(const char *text) {
    char *normal = g_utf8_validate(text, -1, NULL) ? g_utf8_normalize(text, -1, G_NORMALIZE_NFKC) : NULL;
    char *folded = normal ? g_utf8_casefold(normal, -1) : text_lower(text);
    g_free(normal);
    return folded;
}
