#pragma once
#include <stdbool.h>

// The caller frees both results.
char *text_copy(const char *text) __attribute__((returns_nonnull));
char *text_format(const char *format, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));

// As "%s", for a user's name amid text that is shown: if it runs right to left, it leaves its neighbours in their
// order.
#define ISOLATED "\u2068%s\u2069"

// Cuts white space from both ends, in place.
char *text_trim(char *text);

// Cuts the next line (ended by LF, CRLF or CR) off `*rest`, in place; NULL at the end.
char *text_next_line(char **rest);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix); // ignoring ASCII case

// True only if the whole text is one finite number.
bool text_to_number(const char *text, double *number);

// The candidate that `word` is most likely a misspelling of; NULL if there are none.
const char *text_nearest(const char *word, const char *const *candidates, int count);
