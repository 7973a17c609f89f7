// Users' text as one cell of a table, or one string of a program, where it must stay text. The caller frees the
// results.
#pragma once

char *escape_csv(const char *text);

// These give one line of valid UTF-8.
char *escape_plain(const char *text);
char *escape_markdown(const char *text);
char *escape_latex(const char *text);
char *escape_python(const char *text); // to stand between single quotes
