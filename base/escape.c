#include "base/escape.h"

#include "base/memory.h"
#include "base/text.h"

#include <csv.h>
#include <glib.h>
#include <string.h>

// The apostrophe keeps a spreadsheet from running the text as a formula.
char *escape_csv(const char *text) {
    double number;
    char first = text[strspn(text, " \t\r\n")];
    bool formula = first && strchr("=+-@", first) && !text_to_number(text, &number);
    char *guarded = text_format("%s%s", formula ? "'" : "", text);
    if (!strpbrk(text, ",;\"\t\r\n"))
        return guarded;
    size_t length = strlen(guarded), size = csv_write(NULL, 0, guarded, length);
    char *quoted = allocate(size + 1, 1);
    csv_write(quoted, size, guarded, length);
    free(guarded);
    return quoted;
}

// `spell` appends the character at `place` and returns true, if it is a special one.
static char *respell(const char *text, bool (*spell)(GString *result, const char *place)) {
    char *valid = g_utf8_make_valid(text, -1);
    GString *result = g_string_new(NULL);
    for (const char *place = valid; *place; place = g_utf8_next_char(place))
        if (!spell || !spell(result, place))
            g_string_append_unichar(result, g_unichar_iscntrl(g_utf8_get_char(place)) ? ' ' : g_utf8_get_char(place));
    char *copy = text_copy(result->str);
    g_string_free(result, TRUE);
    g_free(valid);
    return copy;
}

char *escape_plain(const char *text) {
    return respell(text, NULL);
}

static bool spell_markdown(GString *result, const char *place) {
    if (!strchr("\\`*_[]<>|&~$#", *place))
        return false;
    g_string_append_printf(result, "\\%c", *place);
    return true;
}

char *escape_markdown(const char *text) {
    return respell(text, spell_markdown);
}

// At the start of a row, [ and * would be taken as part of the \\ before it. Two hyphens would become a dash.
static bool spell_latex(GString *result, const char *place) {
    static const char *const words[][2] = {{"\\", "\\textbackslash{}"},
                                           {"^", "\\textasciicircum{}"},
                                           {"~", "\\textasciitilde{}"},
                                           {"<", "\\textless{}"},
                                           {">", "\\textgreater{}"},
                                           {"|", "\\textbar{}"},
                                           {"`", "\\textasciigrave{}"},
                                           {"[", "{[}"},
                                           {"*", "{*}"},
                                           {"--", "-{}"},
                                           {"±", "$\\pm$"}};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (text_starts_with(place, words[i][0])) {
            g_string_append(result, words[i][1]);
            return true;
        }
    if (!strchr("{}$&#_%", *place))
        return false;
    g_string_append_printf(result, "\\%c", *place);
    return true;
}

char *escape_latex(const char *text) {
    return respell(text, spell_latex);
}

static bool spell_python(GString *result, const char *place) {
    gunichar character = g_utf8_get_char(place);
    if (character == '\\' || character == '\'')
        g_string_append_printf(result, "\\%c", *place);
    else if (g_unichar_iscntrl(character))
        g_string_append_printf(result, "\\x%02x", character);
    else
        return false;
    return true;
}

char *escape_python(const char *text) {
    return respell(text, spell_python);
}
